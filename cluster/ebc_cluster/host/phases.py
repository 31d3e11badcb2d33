"""How far this node's bootstrap has come, and what has gone wrong so far.

The mark holds the phase. It is kept in the state folder, if one is declared, with the data that it
describes. The history is kept outside that folder, so that it survives a wipe.
"""

from contextlib import AbstractContextManager
from typing import Literal

from msgspec import Struct, structs

from ebc_cluster.host.member import Member
from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.runtime.errors import Failure

MARK_NAME = ".early-boot-config-state.json"
AT_WORK = ("init", "join")
FAILED: Literal["failed"] = "failed"
_LOCAL_MARK = f"{state.CLUSTER_BOOTSTRAP}/mark.json"
_HISTORY = f"{state.CLUSTER_BOOTSTRAP}/history.json"


Phase = Literal["new", "init", "join", "initialised", "finished", "failed"]


class Mark(Struct, frozen=True):
    """No field has a default, or a mark that has lost its phase would pass for a new node's."""

    phase: Phase
    attempt: str


NEW = Mark("new", "")


class FailureRecord(Struct):
    time: str
    reason: str
    boot: str


class History(Struct):
    attempt: str = ""  # The id of this node's last attempt. Only its state may be wiped.
    wiped: list[str] = []  # The attempts wiped in a row.
    rebooted: list[str] = []  # The attempts that ended in a reboot, in a row.
    may_have_leftovers: bool = True  # Whether signs of a cluster may be that attempt's own.
    may_be_member: bool = True  # Whether the cluster's etcd may still list that attempt's member.
    failures: list[FailureRecord] = []
    waiting: str | None = None
    withdrawn: list[str] = []  # The first-boot markers that a success puts back.
    formatting: str | None = None

    def __post_init__(self) -> None:
        if not {state.GATHERED, state.APPLIED}.issuperset(self.withdrawn):
            raise ValueError("not a first-boot marker")

    @classmethod
    def load(cls) -> "History":
        return state.read_struct(_HISTORY, cls) or cls()

    @classmethod
    def update(cls, **fields: object) -> None:
        structs.replace(cls.load(), **fields).save()

    def save(self) -> None:
        files.make_directory(node.path(state.CLUSTER_DIRECTORY), 0o700)
        state.write_struct(_HISTORY, self)


def _place(member: Member) -> str:
    declared = member.settings.state
    return f"{declared.path}/{MARK_NAME}" if declared else _LOCAL_MARK


def read(member: Member) -> Mark:
    """A node that once finished stays so, whatever happens to its state or its settings."""
    try:
        marks = [state.read_struct(each, Mark) or NEW for each in (_LOCAL_MARK, _place(member))]
    except Failure as failure:
        raise Failure(f"{failure}. Nothing is erased without a readable mark") from None
    return marks[0] if marks[0].phase == "finished" else marks[1]


def has_finished() -> bool:
    """Tell, without the settings, whether this node has finished a bootstrap."""
    return (state.read_struct(_LOCAL_MARK, Mark) or NEW).phase == "finished"


def write(member: Member, mark: Mark) -> None:
    state.write_struct(_place(member), mark)
    if mark.phase == "finished":
        state.write_struct(_LOCAL_MARK, mark)


def mark_adopted(attempt: str) -> None:
    """Finished, with no write to the state folder, which may not be mounted or claimed yet."""
    state.write_struct(_LOCAL_MARK, Mark("finished", attempt))


def reset(member: Member) -> None:
    """Make a finished node a new one."""
    for place in (_place(member), _LOCAL_MARK):
        if state.exists(place):
            state.write_struct(place, NEW)


def _lock(name: str) -> AbstractContextManager[None]:
    files.make_directory(node.path(state.CLUSTER_DIRECTORY), 0o700)
    return files.lock(node.path(f"{state.CLUSTER_BOOTSTRAP}/{name}"))


def bootstrap_lock() -> AbstractContextManager[None]:
    """Held for the whole of a bootstrap."""
    return _lock("turn")


def state_lock() -> AbstractContextManager[None]:
    """Held by whoever changes the state folder."""
    return _lock("work")


def is_at_work(member: Member) -> bool:
    """Whether a live process is in the middle of an init or a join."""
    return (
        files.is_locked(node.path(f"{state.CLUSTER_BOOTSTRAP}/work"))
        and read(member).phase in AT_WORK
    )
