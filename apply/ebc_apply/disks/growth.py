"""Growing the root, and other partitions, into free space. Not growing never fails a boot."""

import os
import re
import struct
from collections.abc import Callable
from posixpath import normpath
from typing import TypeVar

from ebc_apply.job import Action
from ebc_core import state
from ebc_core.runtime import log, mounts, node, tools
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.provision import Provision
from ebc_core.sections.files import File
from ebc_core.settings.tree import clean_path

_Provision = TypeVar("_Provision", bound=Provision)

_DISABLED = "/etc/growroot-disabled"  # Images made for cloud-init opt out with this file.
_NO_CHANGE = 1  # growpart's exit code.
IS_FULL = "it fills its device"
# A file system leaves the end of its device unused if that is too small for a further group.
_UNUSED_END = 16 << 20
_EXT_64_BIT = 0x80


def without_what_is_disabled(provision: _Provision) -> _Provision:
    """Return the settings without growth, if the file that disables it exists or is to be written.

    The file counts although it is written later, since growth cannot be undone.
    """
    entries = (*provision.files.items(), *provision.links.items(), *provision.directories.items())
    given = next((e for path, e in entries if normpath(clean_path(path)) == _DISABLED), None)
    if given is None and not state.exists(_DISABLED):
        return provision
    if isinstance(given, File) and not given.should_exist:
        return provision
    if provision.grow_root:
        log.info(f"the root is not grown: {_DISABLED} {'is given' if given else 'exists'}")
    if given and provision.grow_partitions:
        provision = provision.replace(grow_partitions=[])
    return provision.replace(grow_root=False)


def grow_root(what: bool | str, dry_run: bool) -> list[Action]:
    """Grow the root's partition and file system, or only the one that `what` names."""
    if reason := _obstacle():
        log.info(f"the root is not grown: {reason}")
        return []
    actions = [] if what == "filesystem" else grow_partition("/", dry_run)
    if what != "partition":
        actions += attempt("the root file system", lambda: _grow_root_filesystem(dry_run, actions))
    return actions


def grow_partition(name: str, dry_run: bool) -> list[Action]:
    """Grow a partition, which is named by its device or its mount point."""
    return attempt(f"the partition of {name}", lambda: _grow_partition(name, dry_run))


def attempt(what: str, grow: Callable[[], str | None]) -> list[Action]:
    """Call `grow`, and only warn if it fails. It returns None, or why nothing was grown."""
    try:
        if (reason := grow()) is None:
            return [Action("grow", what)]
        (log.debug if reason == IS_FULL else log.info)(f"{what} is not grown: {reason}")
    except (Failure, OSError) as error:
        log.warn(f"{what} is not grown: {describe_error(error)}")
    return []


def _mount_at(point: str) -> mounts.Mount | None:
    return next((mount for mount in reversed(mounts.table()) if mount.point == point), None)


def _obstacle() -> str | None:
    root = _mount_at("/")
    if any(map(os.path.exists, ("/run/systemd/container", "/.dockerenv", "/run/.containerenv"))):
        return "this is a container"
    if root is None or not os.path.exists(root.device() or ""):
        return f"it is {root.file_system if root else 'a folder'}, on no device of its own"
    if os.statvfs("/").f_flag & os.ST_RDONLY:
        return "it is read-only"
    return None


def _grow_partition(name: str, dry_run: bool) -> str | None:
    mount = _mount_at(path := os.path.realpath(name))
    device = os.path.basename((mount.device() if mount else path) or "")
    if not device or not os.path.exists(folder := f"/sys/class/block/{device}"):
        raise Failure("it is no block device, and no mount point of one")
    if not (number := node.sysfs(f"class/block/{device}/partition")):
        if device.startswith(("dm-", "md")):
            return "it is on LVM, LUKS or RAID, which must be grown by hand"
        return "it takes a whole disk"
    disk = "/dev/" + os.path.basename(os.path.dirname(os.path.realpath(folder)))
    flags = ["--dry-run"] if dry_run else []
    printed = tools.run("growpart", *flags, disk, number, also_fine=_NO_CHANGE)
    return None if printed.startswith("CHANGE") else "there is no free space after it"


def _grow_root_filesystem(dry_run: bool, grown_before: list[Action]) -> str | None:
    root = _mount_at("/")
    assert root
    if dry_run and (grown_before or os.geteuid()):  # Only root can read the device.
        return None if grown_before else IS_FULL
    return grow_filesystem(root, size_of(root.device() or ""), dry_run)


def size_of(device: str) -> int:
    with open(device, "rb") as file:
        return file.seek(0, os.SEEK_END)


def grow_filesystem(mount: mounts.Mount, room: int, dry_run: bool) -> str | None:
    """Grow a mounted file system on a device of `room` bytes, or return why it is not grown."""
    device, kind = mount.device() or "", mount.file_system
    command = {
        "ext3": ["resize2fs", device],
        "ext4": ["resize2fs", device],
        "xfs": ["xfs_growfs", "-d", mount.point],
        "btrfs": ["btrfs", "filesystem", "resize", "max", mount.point],
    }.get(kind)
    if command is None:
        return f"{kind} cannot grow while it is mounted"
    if os.statvfs(mount.point).f_flag & os.ST_RDONLY:
        return "it is read-only"
    if room - filesystem_size(kind, device, mount.point) <= (_UNUSED_END if dry_run else 1 << 20):
        return IS_FULL
    if dry_run:
        return None
    before = os.statvfs(mount.point).f_blocks
    tools.run(*command)
    return None if os.statvfs(mount.point).f_blocks > before else IS_FULL


def filesystem_size(kind: str, device: str, point: str) -> int:
    """Return how much of its device a file system takes. statvfs leaves out its own tables."""
    if kind == "xfs":  # It writes its superblock only long after it has grown.
        found = re.search(r"bsize=(\d+)\s+blocks=(\d+)", tools.run("xfs_growfs", "-n", point))
        return int(found[1]) * int(found[2]) if found else 0
    with open(device, "rb") as file:
        file.seek(0x10000 if kind == "btrfs" else 1024)
        superblock = file.read(1024)
    if kind == "btrfs":
        return int(struct.unpack_from("<Q", superblock, 0xD1)[0])
    low, shift, features, high = struct.unpack_from("<4xI16xI68xI236xI", superblock)
    blocks = low + (high << 32 if features & _EXT_64_BIT else 0)
    return int(blocks * (1024 << shift))
