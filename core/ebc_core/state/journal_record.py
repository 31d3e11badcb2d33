"""applied.json, the file of ebc-apply's journal. `seal` removes keys from it."""

from typing import Annotated

import msgspec

from ebc_core import state

_Mark = Annotated[
    str, msgspec.Meta(pattern=r"^(?!append:)|^append:[0-9]{1,19}:[0-9]{1,19}:[0-9a-f]{64}\Z")
]
_Path = Annotated[str, msgspec.Meta(pattern=r"^/[^\x00]*\Z")]


class Record(msgspec.Struct, frozen=True):
    paths: dict[str, list[_Mark]]
    pending: list[_Path]


def read() -> Record | None:
    return state.read_struct(state.APPLY_JOURNAL, Record)


def write(record: Record) -> None:
    state.write_record(state.APPLY_JOURNAL, msgspec.structs.asdict(record))
