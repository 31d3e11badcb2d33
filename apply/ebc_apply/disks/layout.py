"""Where partitions fit on a disk. These functions only calculate, in bytes."""

from collections.abc import Sequence
from typing import NamedTuple

from ebc_apply.disks.model import Device, Slot
from ebc_core.sections.storage_model import MIB, Disk, Partition, to_bytes

TABLES = {"gpt": "gpt", "mbr": "dos"}  # As blkid and sfdisk name them.
GPT_ENTRIES = 16384
_MBR_SECTORS = 2**32


class Wanted(NamedTuple):
    """A partition of the settings, in bytes. A size of 0 is all the free space."""

    key: str
    name: str
    number: int | None
    label: str
    start: int
    size: int | None
    settings: Partition

    @property
    def type(self) -> str:
        return (self.settings.type_guid or self.settings.mbr_type or "").lower().lstrip("0")

    @property
    def is_share(self) -> bool:
        return (self.settings.size or "").endswith("%")


def wanted_partitions(name: str, disk: Device, settings: Disk) -> list[Wanted]:
    """Those that are deleted come first, and one that takes what is left comes last."""
    whole = _last_byte(disk, TABLES[settings.table]) - MIB
    found = []
    for entry, (number, label, partition) in settings.named_partitions().items():
        start, size = (
            None if text is None else _aligned(text, whole, disk.sector)
            for text in (partition.start, partition.size)
        )
        key = f"partition {name} {entry}"
        found.append(Wanted(key, entry, number, label, start or 0, size, partition))
    return sorted(found, key=lambda w: (w.settings.should_exist, not w.start, not w.size))


def _aligned(text: str, whole: int, sector: int) -> int:
    size, unit = to_bytes(text, whole, sector), MIB if text.endswith("%") else sector
    return size and max(unit, size // unit * unit)


def _last_byte(disk: Device, table: str) -> int:
    """A GPT keeps a copy of its header and its 16 KiB of entries at the end."""
    if table == "dos":
        return min(disk.size, _MBR_SECTORS * disk.sector)
    return disk.size - disk.sector - GPT_ENTRIES


def free_areas(disk: Device, table: str, slots: Sequence[Slot]) -> list[tuple[int, int]]:
    areas, start = [], MIB
    for slot in sorted(slots, key=lambda slot: slot.start):
        areas.append((start, slot.start))
        start = max(start, slot.end)
    areas.append((start, _last_byte(disk, table)))
    return [(start, end) for start, end in areas if end > start]


def room_at(disk: Device, table: str, slots: Sequence[Slot], start: int) -> int:
    ends = [_last_byte(disk, table), *(slot.start for slot in slots if slot.end > start)]
    return max(0, min(ends) - start)


def room_for(disk: Device, slot: Slot) -> int:
    assert disk.content
    others = [other for other in disk.slots if other.start > slot.start]
    return room_at(disk, disk.content.table, others, slot.start)


def size_for(disk: Device, each: Wanted, slot: Slot) -> int:
    return each.size or max(slot.size, room_for(disk, slot) // MIB * MIB)
