"""Log lines on stderr. The `logging` module would cost each provider more than its work does."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ebc_core.runtime.errors import BadUsage

VARIABLE = "EARLY_BOOT_CONFIG_LOG_LEVEL"
LEVELS = ("error", "warn", "info", "debug", "trace")
# Keys, values and other programs' output reach a terminal, where these could forge, hide or reorder
# text: the C0 and C1 controls, the line and paragraph separators, and the bidirectional controls.
_CONTROLS = (
    *(*range(9), *range(11, 32), *range(127, 160)),
    *(0x61C, 0x200E, 0x200F, *range(0x2028, 0x202F), *range(0x2066, 0x206A)),
)

_collected: list[list[str]] = []
_silences: list[bool] = []
_warned: list[set[str]] = []
_advising: list[bool] = []
_ADVICE = " (only advice)"


def level() -> str:
    name = os.environ.get(VARIABLE, "").lower() or "info"
    if name not in LEVELS:
        raise BadUsage(f"{VARIABLE} must be one of {', '.join(LEVELS)}")
    return name


def printable(text: str) -> str:
    """Return the text with its control characters escaped, except for tabs and line feeds."""
    return _escape(text, short_below=256)


def printable_document(text: str) -> str:
    """Like `printable`, with only the escapes that a JSON or TOML string reads back."""
    return _escape(text, short_below=0)


def _escape(text: str, short_below: int) -> str:
    if text.isprintable():
        return text
    for code in _CONTROLS:  # On a large text, this is many times faster than str.translate.
        escape = f"\\x{code:02x}" if code < short_below else f"\\u{code:04x}"
        text = text.replace(chr(code), escape)
    return text


def write(text: str) -> None:
    """Write one entry in one call, so that threads do not interleave."""
    line = printable(text).replace("\n", "\n  ") + "\n"
    try:
        if "://" in line and _is_public():
            import re  # Slow to load, and seldom needed.

            line = re.sub(r"(://[^/\s]+/)\S+?(?=[:,;)]?\s)", r"\1...", line)
        os.write(2, line.encode(errors="backslashreplace"))
    except OSError:
        pass  # A closed console must not stop a boot.


def _is_public() -> bool:
    """Tell whether stderr is the journal, which a boot copies to the console.

    A URL's path may be a secret, so it is left out there, unless the level asks for details.
    """
    stream, wanted = os.fstat(2), os.environ.get(VARIABLE, "").lower()
    is_journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return is_journal and wanted not in ("debug", "trace")


def _log(name: str, message: str) -> None:
    if not _silences and LEVELS.index(name) <= LEVELS.index(level()):
        write(f"{name}: {message}")


@contextmanager
def errors_only() -> Iterator[None]:
    """Log only errors, around work whose warnings have been given or will be."""
    _silences.append(True)
    try:
        yield
    finally:
        _silences.pop()


@contextmanager
def without_repeats() -> Iterator[None]:
    """Log each warning only once, around work that goes over the same settings twice."""
    _warned.append(set())
    try:
        yield
    finally:
        _warned.pop()


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Collect the warnings of a block. They are still logged, if the level shows them."""
    _collected.append([])
    try:
        yield _collected[-1]
    finally:
        _collected.pop()


def error(message: str) -> None:
    write(f"error: {message}")


@contextmanager
def only_advice() -> Iterator[None]:
    """Give each warning of a block as advice."""
    _advising.append(True)
    try:
        yield
    finally:
        _advising.pop()


def advise(message: str) -> None:
    """Warn of something that costs the owner nothing that they asked for."""
    warn(message + _ADVICE)


def is_advice(warning: str) -> bool:
    return warning.endswith(_ADVICE)


def keep(warnings: Iterable[str]) -> None:
    """Collect warnings that another process or an earlier run has logged."""
    for warning in () if _silences else warnings:
        for collected in _collected:
            collected.append(warning)


def warn(message: str, is_kept: bool = True) -> None:
    """Warn that something which was asked for is left out. That makes a boot degraded."""
    if _advising and not is_advice(message):
        message += _ADVICE
    keep([message] if is_kept else [])
    if _warned and not _silences:
        if message in _warned[0]:
            return
        _warned[0].add(message)
    _log("warn", message)


def info(message: str) -> None:
    _log("info", message)


def debug(message: str) -> None:
    _log("debug", message)


def trace(message: str) -> None:
    _log("trace", message)


@contextmanager
def if_slow(what: str) -> Iterator[None]:
    """Log how long the block took, if that is long enough to show in the time of a boot."""
    started = time.monotonic()
    yield
    if (seconds := time.monotonic() - started) >= 0.5:
        info(f"{what} took {seconds:.1f} s")
