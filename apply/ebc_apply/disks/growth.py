"""Growing the root, and other partitions, into free space. Not growing never fails a boot."""

import os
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
    """`what` is true, "partition" or "filesystem"."""
    if reason := _obstacle():
        log.info(f"the root is not grown: {reason}")
        return []
    actions = [] if what == "filesystem" else grow_partition("/", dry_run)
    if what != "partition":
        actions += _attempt("the root file system", lambda: _grow_root_filesystem(dry_run))
    return actions


def grow_partition(name: str, dry_run: bool) -> list[Action]:
    """`name` is a device or a mount point."""
    return _attempt(f"the partition of {name}", lambda: _grow_partition(name, dry_run))


def _attempt(what: str, grow: Callable[[], str | None]) -> list[Action]:
    """`grow` gives the reason why there was nothing to do, if so."""
    try:
        if (reason := grow()) is None:
            return [Action("grow", what)]
        log.info(f"{what} is not grown: {reason}")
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


def _grow_root_filesystem(dry_run: bool) -> str | None:
    root = _mount_at("/")
    assert root
    command = {
        "ext3": ["resize2fs", root.device() or ""],
        "ext4": ["resize2fs", root.device() or ""],
        "xfs": ["xfs_growfs", "-d", "/"],
        "btrfs": ["btrfs", "filesystem", "resize", "max", "/"],
    }.get(root.file_system)
    if command is None:
        return f"{root.file_system} cannot grow while it is mounted"
    if dry_run:
        return None
    before = os.statvfs("/").f_blocks
    tools.run(*command)
    return None if os.statvfs("/").f_blocks > before else "it fills its device"
