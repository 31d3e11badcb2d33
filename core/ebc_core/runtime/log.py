"""Log lines on stderr. The `logging` module would cost each provider more than its work does."""

import os

from ebc_core.runtime.errors import BadUsage

VARIABLE = "EARLY_BOOT_CONFIG_LOG_LEVEL"
LEVELS = ("error", "warn", "info", "debug", "trace")
# Keys and other programs' output reach the console, where these could forge or hide a line.
_CONTROLS = {c: f"\\x{c:02x}" for c in (*range(32), *range(127, 160)) if c not in (9, 10)}


def level() -> str:
    name = os.environ.get(VARIABLE, "").lower() or "info"
    if name not in LEVELS:
        raise BadUsage(f"{VARIABLE} must be one of {', '.join(LEVELS)}")
    return name


def printable(text: str) -> str:
    return text.translate(_CONTROLS)


def write(text: str) -> None:
    """Write one entry in one call, so that threads do not interleave."""
    line = printable(text).replace("\n", "\n  ") + "\n"
    try:
        os.write(2, line.encode(errors="backslashreplace"))
    except OSError:
        pass  # A closed console must not stop a boot.


def _log(name: str, message: str) -> None:
    if LEVELS.index(name) <= LEVELS.index(level()):
        write(f"{name}: {message}")


def error(message: str) -> None:
    write(f"error: {message}")


def warn(message: str) -> None:
    _log("warn", message)


def info(message: str) -> None:
    _log("info", message)


def debug(message: str) -> None:
    _log("debug", message)


def trace(message: str) -> None:
    _log("trace", message)
