"""Expected failures."""

import os

from ebc_core import __version__

# For each installer, the libraries whose package is not called python3-LIBRARY.
_PACKAGE_NAMES = {"rpm": {"psycopg": "python3-psycopg3"}, "debian": {"PyMySQL": "python3-pymysql"}}


class Failure(Exception):
    """An expected error. Its message names the source, the place and the fix, and no secret."""

    exit_code = 1


class BadUsage(Failure):
    """A wrong flag or environment variable."""

    exit_code = 2


def missing_library(feature: str, library: str, extra: str | None) -> Failure:
    if names := _PACKAGE_NAMES.get(_installer()):
        package = names.get(library, f"python3-{library}")
        return Failure(f"{feature} needs {library}; install the package {package}")
    package = f"'early-boot-config[{extra}]'" if extra else library
    return Failure(f"{feature} needs {library}; install that, or run: pip install {package}")


def _installer() -> str:
    site = os.path.normpath(f"{__file__}/../../..")
    try:
        with open(f"{site}/early_boot_config-{__version__}.dist-info/INSTALLER") as file:
            return file.read().strip()
    except OSError:
        return ""


def describe_error(error: Exception) -> str:
    """An error as a person should read it."""
    if not isinstance(error, OSError) or not error.strerror:
        return str(error) or type(error).__name__
    path = error.filename2 or error.filename
    return f"{path}: {error.strerror}" if path else error.strerror
