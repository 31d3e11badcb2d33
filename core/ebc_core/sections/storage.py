"""The storage section of `provision`, and what no machine could make of it."""

import itertools
import posixpath
import re
from collections.abc import Iterator

from ebc_core import state
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.schema.base import AbsolutePath, Closed
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.sections.fetch import Resource, check_resource
from ebc_core.sections.storage_model import (
    MIB,
    Disk,
    Filesystem,
    Luks,
    Mount,
    Partition,
    Raid,
    Source,
    Swap,
    VolumeName,
    is_device,
    is_mounted_at_boot,
    to_bytes,
)
from ebc_core.settings.tree import KeyPath, clean_path

PHASE = "disks"
ENTRIES = ("disks", "disks.*.partitions", "raid", "luks", "filesystems", "mounts", "swap")

# A mount at or above one of these would hide what the running system, or this program, is using.
_IN_USE = ("/etc", "/usr/bin", "/usr/lib", "/dev", "/proc", "/sys", "/run/systemd", state.DIRECTORY)
_MOST_ENTRIES = 1000


class Keys(Closed, frozen=True):
    disks: dict[AbsolutePath, Disk] = {}
    """Partition tables, by device."""
    raid: dict[VolumeName, Raid] = {}
    """Software RAID arrays, at /dev/md/NAME."""
    luks: dict[VolumeName, Luks] = {}
    """LUKS2 volumes, opened as /dev/mapper/NAME."""
    filesystems: dict[AbsolutePath, Filesystem] = {}
    """File systems and swap areas, by device. DISK-partN names a partition of any disk."""
    mounts: dict[AbsolutePath, Mount] = {}
    """Mounts that need no formatting, by mount point."""
    swap: dict[Source, Swap] = {}
    """Swap files by path, and devices that hold swap already."""
    grow_partitions: list[AbsolutePath] = []
    """Partitions to grow, by device or mount point. What they hold is not resized."""


def mount_points(storage: Provision) -> list[str]:
    """Return the mount points that the disks phase mounts."""
    return [point for _, point, options in _mounts(storage) if is_mounted_at_boot(options)]


def sources(provision: Provision) -> Iterator[tuple[KeyPath, object]]:
    """Yield each key that may be at a URL, with its path under `provision`."""
    return ((("luks", name, "key-file"), x.key_file) for name, x in provision.luks.items())


def check(storage: Provision) -> None:
    for table in ("disks", "raid", "luks", "filesystems", "mounts", "swap"):
        if len(getattr(storage, table)) > _MOST_ENTRIES:
            raise invalid(f"{place(table)} has over {_MOST_ENTRIES} entries", (table,))
    for device, disk in storage.disks.items():
        _check_partitions(device, disk)
    _check_devices(storage)
    _check_mounts(storage)
    budget = Budget()
    for name, volume in storage.luks.items():
        try:
            if isinstance(volume.key_file, Resource):
                check_resource(volume.key_file, budget)
        except Failure as failure:
            raise _refusal(("luks", name, "key-file"), f"is not usable: {failure}") from None
    for name, swap in storage.swap.items():
        if not is_device(name) and not name.startswith("/"):
            raise _refusal(("swap", name), "must be named by an absolute path, or be a device")
        if is_device(name) and (swap.size or swap.size_of_memory):
            raise _refusal(("swap", name), 'is a device; make it in filesystems, as format "swap"')


def _refusal(key: KeyPath, problem: str) -> Failure:
    return invalid(f"{place(*key)} {problem}", key)


def _claim(claimed: dict[str, KeyPath], what: str, key: KeyPath) -> None:
    if (first := claimed.setdefault(what, key)) != key:
        raise invalid(f"{place(*first)} and {place(*key)} both use {what}; keep one", first, key)


def _check_partitions(device: str, disk: Disk) -> None:
    if len(disk.partitions) > 128:
        raise _refusal(("disks", device), "has over 128 partitions")
    claimed: dict[str, KeyPath] = {}
    areas, share, open_ended = [], 0, []
    for name, (number, label, partition) in disk.named_partitions().items():
        key = ("disks", device, "partitions", name)
        if problem := _partition_problem(disk, number, label, partition):
            raise _refusal(key, problem)
        for what in (
            number and f"the number {number}",
            label and f'the label "{label}"',
            partition.guid and f"the GUID {partition.guid.lower()}",
        ):
            if what:
                _claim(claimed, what, key)
        start, size = partition.start or "0", partition.size or "0"
        share += to_bytes(size, whole=10**6) if size.endswith("%") else 0
        if not re.search("[s%]", start + size) and to_bytes(start):
            areas.append((to_bytes(start), to_bytes(start) + max(1, to_bytes(size)), key))
        if partition.should_exist and not to_bytes(start, 100) and not to_bytes(size, 10**6):
            open_ended.append(key)
    if share > 10**6:
        raise _refusal(("disks", device), "has partitions that add up to over 100%")
    if len(open_ended) > 1 and disk.wipe_table is True and not areas:
        raise _refusal(open_ended[0], f"and {place(*open_ended[1])} both take the rest; size one")
    for (_, end, first), (begin, _, second) in itertools.pairwise(sorted(areas)):
        if begin < end:
            raise invalid(f"{place(*first)} and {place(*second)} overlap", first, second)


def _partition_problem(disk: Disk, number: int | None, label: str, partition: Partition) -> str:
    if disk.table == "mbr" and (partition.label or partition.guid or partition.type_guid):
        return "is in an MBR table, which has no labels or GUIDs"
    if disk.table == "gpt" and partition.mbr_type:
        return "is in a GPT table; give type-guid in place of mbr-type"
    most = 4 if disk.table == "mbr" else 128
    may_be_higher = disk.table == "gpt" and not partition.should_exist
    if number is not None and (number < 1 or (number > most and not may_be_higher)):
        return f"must have a number from 1 to {most} in this kind of table"
    if len(label.encode("utf-16-le")) > 72:
        return "has a label of over 36 characters; shorten it"
    if not partition.should_exist and (partition.size or partition.start or partition.guid):
        return "should not exist, so it cannot have a size, a start or a GUID"
    if not partition.should_exist and not number and not label:
        return "should not exist, so it needs a number or a label"
    if partition.size and partition.size[-1] not in "s%" and 0 < to_bytes(partition.size) < MIB:
        return "must have a size of 1M or more"
    return ""


def _check_devices(storage: Provision) -> None:
    """Refuse a device that is given two things to hold.

    Tables come first, then arrays, volumes and file systems.
    """
    arrays = {f"/dev/md/{name}" for name in storage.raid}
    volumes = {f"/dev/mapper/{name}" for name in storage.luks}
    volumes |= {f"/dev/disk/by-id/dm-name-{name}" for name in storage.luks}
    made_later = {"disks": arrays | volumes, "raid": arrays | volumes, "luks": volumes}
    uses: list[tuple[KeyPath, str]] = [
        *((("disks", name), name) for name, disk in storage.disks.items() if disk.partitions),
        *(
            (("raid", name, "devices", index), member)
            for name, array in storage.raid.items()
            for index, member in enumerate(array.devices)
        ),
        *((("luks", name, "device"), volume.device) for name, volume in storage.luks.items()),
        *(
            (("filesystems", name), name)
            for name, f in storage.filesystems.items()
            if not f.partition
        ),
    ]
    claimed: dict[str, KeyPath] = {}
    for key, name in uses:
        _claim(claimed, device := clean_path(name), key)
        if device in made_later.get(str(key[0]), ()):
            order = "partitions, then RAID, then LUKS, then file systems"
            raise _refusal(key, f"is on {device}, which is made after it; the order is {order}")


def _mounts(storage: Provision) -> Iterator[tuple[KeyPath, str, list[str]]]:
    for device, filesystem in storage.filesystems.items():
        if isinstance(filesystem.mount, str):
            yield ("filesystems", device, "mount"), filesystem.mount, filesystem.mount_options
    for point, mount in storage.mounts.items():
        yield ("mounts", point), point, mount.options


def _check_mounts(storage: Provision) -> None:
    claimed: dict[str, KeyPath] = {}
    for key, given, _ in _mounts(storage):
        _claim(claimed, point := posixpath.normpath(clean_path(given)), key)
        if any(f"{path}/".startswith(point.rstrip("/") + "/") for path in _IN_USE):
            raise _refusal(
                key,
                f"would hide {point}, which the running system uses; replacing it needs an "
                "initramfs, so do that in the image, or mount a folder below it",
            )
