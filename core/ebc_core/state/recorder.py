"""Writing the report of a step while it runs. `reports` reads it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ebc_core.runtime import log, report
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.state.store import write_record
from ebc_core.state.turns import note_an_outcome, publish

_MOST_WARNINGS, _LONGEST_WARNING = 500, 2000


@contextmanager
def recording(name: str, **details: Any) -> Iterator[dict[str, Any]]:
    """Keep a step's outcome and warnings for `status`, with details that the step may fill in."""
    started, clock = report.timestamp(), time.monotonic()

    def record(outcome: str, error: str | None = None) -> None:
        seconds = round(time.monotonic() - clock, 3)
        summary = {"outcome": outcome, "started": started, "seconds": seconds, "error": error}
        note_an_outcome()
        write_record(name, summary | details | ({"warnings": _kept(warnings)} if warnings else {}))

    with log.collecting_warnings() as warnings:
        record("unfinished")  # What `status` finds after a kill or a power cut.
        publish()
        try:
            yield details
            record("ok")
        except (Failure, OSError) as error:
            with suppress(OSError):  # A full disk must not hide the first error.
                record("failed", describe_error(error))
            raise


def _kept(warnings: list[str]) -> list[str]:
    """Return each warning once, within the limits. Advice comes last, so it is dropped first."""
    kept = sorted(dict.fromkeys(warnings), key=log.is_advice)[:_MOST_WARNINGS]
    half = _LONGEST_WARNING // 2
    short = (x if len(x) <= _LONGEST_WARNING else f"{x[:half]}...{x[-half:]}" for x in kept)
    return [text.encode(errors="backslashreplace").decode() for text in short]
