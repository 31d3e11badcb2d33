"""Expected failures."""


class Failure(Exception):
    """A sentence that names the source, the place and the fix, and holds no setting's value."""

    exit_code = 1


class BadUsage(Failure):
    """A wrong flag or environment variable."""

    exit_code = 2


def missing_library(feature: str, library: str, extra: str | None) -> Failure:
    package = f"'early-boot-config[{extra}]'" if extra else library
    return Failure(f"{feature} needs {library}; install that, or run: pip install {package}")


def sentence(error: Exception) -> str:
    """An error as a person should read it."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error) or type(error).__name__
    path = error.filename2 or error.filename
    return f"{path}: {error.strerror}" if path else error.strerror
