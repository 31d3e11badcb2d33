"""What a plan is made of. These are only values: `execute` carries them out."""

from collections.abc import Sequence
from typing import NamedTuple

from ebc_apply.disks.model import Entry, Key
from ebc_apply.job import Action
from ebc_core.sections.storage_model import Swap


class Run(NamedTuple):
    arguments: Sequence[str]
    stdin: str = ""


class Note(NamedTuple):
    """Write down how far a setting has come."""

    key: str
    entry: Entry


class TellKernel(NamedTuple):
    """Have the kernel take up one changed partition, while others may be in use."""

    disk: str
    number: int
    is_deleted: bool = False


class Await(NamedTuple):
    """Wait until udev has made a device's node and links."""

    path: str


class ZeroEnds(NamedTuple):
    """A new array or volume reads as leftovers or as noise. This makes it blank."""

    path: str


class StoreKey(NamedTuple):
    key: Key
    path: str


class StoreSecret(NamedTuple):
    path: str
    text: str


class RemoveKey(NamedTuple):
    path: str


class MountAt(NamedTuple):
    source: str
    point: str
    format: str
    options: Sequence[str]
    is_new: bool = False


class MakeSwapFile(NamedTuple):
    path: str
    swap: Swap
    under: Sequence[str]  # The mount points that it must land on.


Command = (
    Run
    | Note
    | TellKernel
    | Await
    | ZeroEnds
    | StoreKey
    | StoreSecret
    | RemoveKey
    | MountAt
    | MakeSwapFile
)


class Step(NamedTuple):
    action: str  # Empty for a step that only keeps the record.
    what: str
    commands: Sequence[Command] = ()
    destroys: bool = False
    # It opens an array or a volume that exists, whose content the plan could not see.
    reveals: bool = False
    needs_earlier_steps: bool = False  # What it opens is in a partition that is still to be made.
    optional: bool = False  # A failure is only a warning.

    def listed(self) -> Action:
        return listed(self.action, self.what, self.destroys)


def listed(action: str, what: str, destroys: bool = False) -> Action:
    return Action(action, f"{what} (DESTRUCTIVE)" if destroys else what)


def run(*arguments: str) -> Run:
    return Run(arguments)
