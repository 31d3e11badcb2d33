"""report.json: who gets the report of the latest gather, and the instance that it was for."""

import json
from contextlib import suppress
from typing import Any

import msgspec

from ebc_core import state
from ebc_core.runtime.errors import Failure


class Saved(msgspec.Struct):
    instance_id: str = ""
    recipient: dict[str, Any] | None = None  # The keys `report` and `fetch` of `provision`.


def saved() -> Saved:
    """Return the record. It is empty if it is missing or damaged."""
    with suppress(Failure, ValueError):
        unsaved = (state.read_record(state.UNSAVED) or {}).get("files", {}).get(state.REPORT_TO)
        record = json.loads(unsaved) if unsaved else state.read_record(state.REPORT_TO)
        return msgspec.convert(record or {}, Saved)
    return Saved()


def save(record: Saved) -> None:
    with suppress(OSError):  # A full disk may still have room for an empty file.
        state.mark(state.REPORT_DUE)
    state.write_record(state.REPORT_TO, msgspec.to_builtins(record))
