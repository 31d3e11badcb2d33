"""written.json: each path that ebc-apply has changed, what it left there, and for which keys."""

import msgspec

from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure


class Written(msgspec.Struct, frozen=True):
    kind: str  # file, directory or link; or "removed", which leaves the next four fields empty.
    digest: str  # The SHA-256 of a file's content, or of a link's target.
    mode: int
    uid: int
    gid: int
    # The keys under `settings` that have a say in this path. Not all of them need be set.
    keys: list[list[str]]
    origin: str | None  # The file that the settings came from, or None for a stream.


class _Record(msgspec.Struct, frozen=True):
    paths: dict[str, Written]


def read() -> dict[str, Written]:
    """By resolved path. Release 0.1.0 kept no such record."""
    record = state.read_struct(state.WRITTEN, _Record)
    return record.paths if record else {}


def add(paths: dict[str, Written]) -> None:
    """The record only informs, so a damaged one must not stop a boot."""
    try:
        earlier = read()
    except Failure:
        log.warn(f"{state.WRITTEN} cannot be read, so `blame` forgets what was written before")
        earlier = {}
    state.write_record(state.WRITTEN, msgspec.to_builtins(_Record(earlier | paths)))
