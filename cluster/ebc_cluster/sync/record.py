"""What the datastore holds, and what a node remembers of it."""

from typing import ClassVar, Literal

from msgspec import Struct

from ebc_cluster.pki.leaves import RequestedNames
from ebc_core import state
from ebc_core.state import command_records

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


Stage = Literal["trust", "sign", "drop"]


class Rekey(Struct):
    """The latest change of one CA's or shared key's private key. It stays after its last stage."""

    stage: Stage
    step: int  # The stages of all of a cluster's rekeys are numbered in one rising sequence.
    new_key_id: str
    old_keys: dict[str, bytes]  # By key id, each earlier certificate or public key, newest last.
    new_key: bytes = b""  # The private key, until the stage "sign" moves it into the entry.


class TokenChange(Struct):
    """What `rotate-token` has yet to finish. Both fields are empty once it has."""

    old_token: str = ""  # Opens the other records, until they have been encrypted anew.
    old_join_ids: list[str] = []  # Of the join tokens that Kubernetes may still accept.


class Record(Struct, omit_defaults=True):
    cluster: str
    generation: int
    entries: dict[str, Entry]
    rekeys: dict[str, Rekey] = {}
    token_change: TokenChange | None = None
    # Release 0.2.0 drops these three when it writes, and the other servers put them back.
    retired_tokens: list[str] = []  # Oldest first.
    removed: dict[str, str] = {}  # Servers' names by id. The name stands in for a missing id.
    superseded: list[str] = []  # The ids among those that a restore has removed, to join again.

    format_version: ClassVar[int] = 2  # Version 1 had only the first three fields.

    @property
    def step(self) -> int:
        return max((rekey.step for rekey in self.rekeys.values()), default=0)

    def is_old_key(self, name: str, key_id: str) -> bool:
        """Whether a rekey of this CA or shared key has replaced that key, or is replacing it."""
        return name in self.rekeys and key_id in self.rekeys[name].old_keys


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
    name: str = ""  # The name under which this server has registered.
    server_id: str = ""  # Tells it from another machine of that name.
    predecessors: list[str] = []  # The ids that had its name and address before a reinstall.
    peers: dict[str, str] = {}  # The other servers' addresses by name, in case the list is lost.
    peer_ids: dict[str, str] = {}
    # Copies of the record's fields, so that a datastore that we refill gets them back.
    rekeys: dict[str, Rekey] = {}
    token_change: TokenChange | None = None
    retired_tokens: list[str] = []
    removed: dict[str, str] = {}
    superseded: list[str] = []
    # The step of a rekey that is on disk, that the services were started with, and that we have
    # told Kubernetes of.
    step_written: int = 0
    step_running: int = 0
    step_published: int = 0
    # When the first of the certificates expires that were replaced under running services.
    running_until: float | None = None
    owed_in: str | None = None  # The id of the boot in which a restart became due.

    @property
    def owes_restart(self) -> bool:
        return self.step_running != self.step_written or self.running_until is not None

    def is_removed(self, record: Record | None) -> bool:
        """Tell whether this server has been taken out of its cluster."""
        return (self.server_id or self.name) in self.removed | (record.removed if record else {})

    @classmethod
    def load(cls) -> "SyncState":
        found = state.read_struct(state.CLUSTER_SYNC, cls) or cls()
        if found.owed_in not in (None, command_records.boot_id()):  # A reboot restarts everything.
            found.step_running, found.running_until = found.step_written, None
        return found

    def save(self) -> None:
        self.owed_in = command_records.boot_id() if self.owes_restart else None
        state.write_struct(state.CLUSTER_SYNC, self)


def pass_on_retirements(source: Record | SyncState, target: Record | SyncState) -> None:
    """Give `target` the retired tokens and the removed servers that `source` knows of."""
    target.retired_tokens = max(target.retired_tokens, source.retired_tokens, key=len)
    target.removed = target.removed | source.removed
    target.superseded = sorted({*target.superseded, *source.superseded})
