"""Expected failures."""


class Failure(Exception):
    """A sentence that names the source, the place and the fix, and holds no setting's value."""

    exit_code = 1


class BadUsage(Failure):
    """A wrong flag or environment variable."""

    exit_code = 2


def sentence(error: Exception) -> str:
    """An error as a person should read it."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error) or type(error).__name__
    path = error.filename2 or error.filename
    return f"{path}: {error.strerror}" if path else error.strerror
