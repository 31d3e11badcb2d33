"""What the datastore holds, and what a node remembers of it."""

from msgspec import Struct

from ebc_cluster.pki.leaves import RequestedNames
from ebc_core.runtime import state

KEY = "pki"
_RETIRED = 16


class File(Struct):
    content: bytes
    timestamp: int  # The mtime on the server that saved it, in nanoseconds.


class Entry(Struct):
    """One group of files. `retired` has the digests of what it held before, newest last."""

    files: dict[str, File]
    revision: int
    retired: list[str] = []

    def replaced(self, files: dict[str, File], revision: int, old: str, new: str) -> "Entry":
        retired = [digest for digest in (*self.retired, old) if digest != new]
        return Entry(files, revision, retired[-_RETIRED:])


class Record(Struct):
    cluster: str
    generation: int
    entries: dict[str, Entry]


class Agreed(Struct):
    """A group as it was when the disk and the datastore last matched."""

    revision: int
    digest: str
    key: str
    validity: tuple[int, int]


class SyncState(Struct):
    """sync.json: what this node last agreed with the datastore, and asked of its leaves."""

    cluster: str = ""
    datastore: str = ""
    generation: int = 0
    agreed: dict[str, Agreed] = {}
    leaves: dict[str, RequestedNames] = {}

    @classmethod
    def load(cls) -> "SyncState":
        return state.read_struct(state.CLUSTER_SYNC, cls) or cls()

    def save(self) -> None:
        state.write_struct(state.CLUSTER_SYNC, self)
