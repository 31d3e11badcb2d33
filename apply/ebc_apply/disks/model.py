"""What the planner is given: the machine's devices, and the record of earlier runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from ebc_core.runtime.block_devices import Content


class Slot(NamedTuple):
    """A partition's entry in its table. Places and sizes are in bytes."""

    number: int
    start: int
    size: int
    type: str
    guid: str = ""  # In an MBR table, the table's id and the number, as in a PARTUUID.
    label: str = ""

    @property
    def end(self) -> int:
        return self.start + self.size


class Device(NamedTuple):
    path: str
    size: int
    content: Content | None = Content()  # None: hidden in a volume that is not open yet.
    slots: tuple[Slot, ...] = ()
    disk: str = ""  # For a partition, its disk's path and its entry there.
    slot: Slot | None = None
    serial: str = ""  # A disk's serial number, or a partition's GUID. Often there is none.
    sector: int = 512
    use: str = ""  # Why it must not be written to, as in "is mounted at /srv".
    holder: str = ""  # The array or volume that is built on it.
    raid: str = ""  # For an array's member, the level and the number of active devices.
    table_end: int = 0  # Where a GPT's room ends. That stays when the disk grows.
    is_scratch: bool = False  # The platform may hand it back empty at any boot.
    is_fresh: bool = False  # It holds only the empty NTFS that a scratch disk comes with.


class Key(NamedTuple):
    """A LUKS key, as a path that the tools can read."""

    path: str
    origin: Literal["given", "stored", "new"]
    is_read: bool = True  # A plan reads no secret, and takes it that the key fits.


class Machine(NamedTuple):
    """The functions only read."""

    devices: Mapping[str, Device]
    real_path: Callable[[str], str]
    content_at: Callable[[str, int, int], Content]  # By disk, start and size.
    key_opens: Callable[[str, Key], bool]
    is_half_made: Callable[[str, str], bool]  # By device and format.
    file_format: Callable[[str], str | None]  # None if there is no such file.
    mounted: Mapping[str, str]  # For each mount point its device or, with none, its format.
    swaps: frozenset[str]
    keys: Mapping[str, Key]
    has_tpm: bool
    configured: Sequence[tuple[str, str]] = ()  # Device names in the image, each with its file.
    was_set_up_by_cloud_init: bool = False  # Whether cloud-init has acted on disk settings here.


class Entry(msgspec.Struct, frozen=True):
    """How far the work for one setting has come, and on which device."""

    # While it is "planned", the device may still hold `old`. From "making" on, nothing is erased.
    stage: Literal["planned", "making", "done"]
    new: str = ""  # The UUID of what we make, chosen before it is made, or of what we kept.
    old: list[str] = []
    serial: str = ""
    wipes: bool = False


class Memory(msgspec.Struct):
    """Only sealing an image clears this."""

    entries: dict[str, Entry] = {}
    wiped: list[str] = []  # The settings, UUIDs and serial numbers whose one wipe is spent.

    def note(self, key: str, entry: Entry) -> None:
        self.entries[key] = entry
        if entry.wipes and entry.stage != "planned":
            names = (key, entry.new, serial_name(key, entry.serial))
            self.wiped += [name for name in names if name and name not in self.wiped]


def serial_name(key: str, serial: str) -> str:
    """A table and the file system that follows it on one disk each have their own wipe."""
    return serial and f"{key.split()[0]} on {serial}"


def identities(content: Content | None) -> list[str]:
    """What tells this content from any other."""
    if content is None:
        return []
    return [name.lower() for name in (content.uuid or content.format, content.table_id) if name]


def partition_path(disk: str, number: int) -> str:
    """The kernel's name for a partition."""
    return f"{disk}{'p' if disk[-1].isdigit() else ''}{number}"
