"""The platform's scratch disk and swap, which are used where nothing else has a claim on them."""

import os
import re
from collections.abc import Iterator

from msgspec.structs import replace

from ebc_apply.disks import ntfs, tab_files
from ebc_core.runtime import block_devices, log, mounts, node, plain_files, tools
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.provision import Provision
from ebc_core.sections.storage import mount_points
from ebc_core.sections.storage_model import Filesystem, Swap
from ebc_core.settings.tree import clean_path, lookup

_MOUNTABLE = ("ext4", "ext3", "ext2", "xfs", "btrfs", "vfat")


def added(storage: Provision, disks: object) -> Provision:
    """Return the settings with entries for the disks in `platform.disks`."""
    point, scratch, swap = storage.scratch_mount, lookup(disks, "ephemeral0"), lookup(disks, "swap")
    try:
        if point and isinstance(scratch, str):
            point = "/mnt" if point is True else clean_path(point)
            storage = _with_scratch(storage, scratch, point)
        is_swap = storage.platform_swap and isinstance(swap, str) and _format(swap) == "swap"
        if is_swap and _is_free(str(swap), storage):
            storage = storage.replace(swap=storage.swap | {swap: Swap(optional=True)})
    except (Failure, OSError) as error:
        log.advise(f"the platform's own disks are not used: {describe_error(error)}")
    return storage


def scratch_disks(disks: object) -> list[str]:
    """Return the devices in `platform.disks` that may come back empty."""
    named = disks.items() if isinstance(disks, dict) else ()
    return [str(path) for name, path in named if name.startswith(("ephemeral", "swap"))]


def _with_scratch(storage: Provision, disk: str, point: str) -> Provision:
    """Add the disk's file system, if it has one. Only Azure's empty NTFS is ever formatted."""
    names = (f"{disk}-part1", f"{disk}-part2", f"{disk}1", disk)
    device, found = next(((name, kind) for name in names if (kind := _format(name))), ("", ""))
    if not (device and _is_free(disk, storage) and _may_mount(device, point, storage)):
        return storage
    entry = Filesystem(format="ext4", mount=point, optional=True, scratch=True)
    if found in _MOUNTABLE:
        entry = replace(entry, format=found)
    elif found == "ntfs" and disk.startswith("/dev/disk/azure/") and _may_format(device):
        entry = replace(entry, replaces="ntfs")
    else:
        return storage
    return storage.replace(filesystems=storage.filesystems | {device: entry})


def _may_format(device: str) -> bool:
    return bool(tools.find("mkfs.ext4")) and ntfs.is_empty(node.path(device))


def _format(device: str) -> str:
    path = node.path(device)
    return block_devices.probe(path).format if os.path.exists(path) else ""


def _may_mount(device: str, point: str, storage: Provision) -> bool:
    """Tell whether a mount would hide nothing, and the device is mounted nowhere else."""
    others = [*mount_points(storage), *storage.mounts, *(row[1] for row in _foreign_fstab_rows())]
    others += [*storage.files, *storage.directories, *storage.links]  # They would not last.
    others += [user.home_dir or "" for user in storage.users.values()]
    if any(f"{other}/".startswith(f"{point}/") for other in others):
        return False
    table = mounts.table() if node.is_live() else []
    if mounted := {each.point for each in table if each.device() == _real(device)}:
        return point in mounted
    return not plain_files.names(point) and all(each.point != point for each in table)


def _is_free(disk: str, storage: Provision) -> bool:
    """Tell whether neither the settings nor the image's fstab name the disk or a partition."""
    own = rf"{re.escape(_real(disk))}(p?[0-9]+)?"
    named = (*_devices(storage), *(row[0] for row in _foreign_fstab_rows()))
    stems = (stem for name in named for stem in (name, re.sub(r"-part[0-9]+$", "", name)))
    return not any(re.fullmatch(own, _real(stem)) for stem in stems)


def _devices(storage: Provision) -> Iterator[str]:
    yield from (*storage.disks, *storage.filesystems, *storage.swap, *storage.grow_partitions)
    yield from (mount.device for mount in storage.mounts.values())
    yield from (volume.device for volume in storage.luks.values())
    yield from (device for array in storage.raid.values() for device in array.devices)


def _foreign_fstab_rows() -> list[list[str]]:
    """Return the lines that are neither ours, nor cloud-init's for the same purpose."""
    known = rf"{tab_files.OURS}|\s/mnt\s.*comment=cloudconfig"
    lines = (line for line in plain_files.lines(tab_files.FSTAB) if not re.search(known, line))
    return [row for row in map(str.split, lines) if row[1:] and not row[0].startswith("#")]


def _real(name: str) -> str:
    if tag := re.fullmatch(r'(LABEL|UUID|PARTLABEL|PARTUUID)="?([^"]*)"?', name):
        name = f"/dev/disk/by-{tag[1].lower()}/{tag[2]}"
    return os.path.realpath(node.path(name)) if name.startswith("/") else name
