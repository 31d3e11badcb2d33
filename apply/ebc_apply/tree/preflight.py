"""Finding, before the first change, whatever would stop a commit half way."""

import array
import fcntl
import os
import posixpath
import resource
import stat
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ebc_apply.tree import content, rooted
from ebc_apply.tree.space import Space
from ebc_apply.tree.view import Change, ancestors
from ebc_core import state
from ebc_core.runtime import mounts, node, planning
from ebc_core.runtime.errors import Failure
from ebc_core.sections.file_rules import LONGEST_PATH

_GET_FLAGS = 0x80006601 | struct.calcsize("l") << 16  # FS_IOC_GETFLAGS, which lsattr uses.
_LOCKING_FLAGS = {0x10: ("immutable", "i"), 0x20: ("append-only", "a")}
_WITHOUT_LINKS = ("vfat", "msdos", "exfat")
_LONGEST_XFS_TARGET = 1023
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _Place(NamedTuple):
    """A file or directory that exists now, and the file system that holds it."""

    path: str
    device: int
    mount: mounts.Mount
    usage: os.statvfs_result


def check(changes: Sequence[Change], record_size: int = 0, dry_run: bool = False) -> None:
    """Fail if one of these changes cannot be made.

    A dry run may be anyone's, so it leaves out what depends on the user or on free space. A plan
    leaves out all of it: the image is not on the filesystems that it will boot from.
    """
    if not changes or planning.is_on():
        return
    preflight = _Preflight(changes, dry_run)
    for change in changes:
        preflight.check(change)
    if not dry_run:
        preflight.check_space(changes, record_size)


class _Preflight:
    def __init__(self, changes: Sequence[Change], dry_run: bool) -> None:
        self._dry_run = dry_run
        self._root = node.root().rstrip("/")
        self._mounts = {mount.point: mount for mount in mounts.table()}
        self._made = {change.path for change in changes if change.action in ("create", "replace")}
        self._places: dict[str, _Place] = {}
        self._writable: set[str] = set()
        self._erased: dict[str, tuple[int, int]] = {}  # The bytes and files in erased directories.

    def check(self, change: Change) -> None:
        path, old, new = change.path, change.old, change.new
        in_place = change.action in ("adjust", "empty")
        if old and old.kind == "directory" and change.action != "adjust":
            self._check_no_mount_inside(change)
        if old and not in_place and self._root + path in self._mounts:
            raise Failure(
                f"{path} is a mount point, so it cannot be replaced or removed; "
                "unmount it, or give the path that is mounted there"
            )
        place = self._place(path if in_place else posixpath.dirname(path))
        if place.usage.f_flag & os.ST_RDONLY:
            raise Failure(f"{path} is on a read-only filesystem; choose another path")
        if not in_place:
            self._check_folder(path, place.path)
        if old and old.kind in ("file", "directory"):
            self._check_unlocked(path, path)
        if old and old.kind == "directory" and change.action != "adjust":
            self._check_erasable(path)
        if new and not in_place:
            self._check_fits(change, place)
        if new and new.hard:
            self._check_hard_link(path, new.hard, place)
        if not self._dry_run and os.geteuid():
            _check_ownership(change)

    def check_space(self, changes: Sequence[Change], record_size: int) -> None:
        space = Space()
        if record_size and not state.may_stay_in_memory():
            folder = node.path(state.DIRECTORY)
            # The record is rewritten before and after the changes, beside its old copy.
            for _ in range(2):
                space.take(state.APPLY_JOURNAL, os.stat(folder).st_dev, folder, record_size)
        for change in changes:
            path, old, new = change.path, change.old, change.new
            place = self._place(path if change.action == "empty" else posixpath.dirname(path))
            if new and not new.hard and path in self._made:
                # A directory takes a block, except in memory.
                is_on_disk = new.kind == "directory" and place.mount.file_system != "tmpfs"
                size = content.size(new.content) or int(is_on_disk)
                space.take(path, place.device, self._root + place.path or "/", size)
                for download in content.downloads(new.content):
                    found = os.fstat(download.fileno())
                    space.release(found.st_dev, found.st_blocks * 512, 1)
            if path in self._erased:
                space.release(place.device, *self._erased[path])
            elif old and old.kind == "file" and old.names == 1 and change.action != "adjust":
                space.release(place.device, os.lstat(self._root + path).st_blocks * 512, 1)

    def _place(self, path: str) -> _Place:
        """The path itself or, if it is still to be made, the directory that it will be made in."""
        if path in self._made:
            if path not in self._places:
                folder = next((each for each in ancestors(path) if each not in self._made), "/")
                self._places[path] = self._place(folder)
        elif path not in self._places:
            real = (self._root + path).rstrip("/") or "/"
            point = next((each for each in (real, *ancestors(real)) if each in self._mounts), "/")
            mount = self._mounts.get(point, mounts.Mount(point, ""))
            self._places[path] = _Place(path, os.stat(real).st_dev, mount, os.statvfs(real))
        return self._places[path]

    def _check_no_mount_inside(self, change: Change) -> None:
        real = self._root + change.path
        for point in mounts.at_or_below(real, list(self._mounts)):
            if point != real or os.listdir(real):
                raise _holds_a_mount(change.path, point.removeprefix(self._root))

    def _check_folder(self, path: str, folder: str) -> None:
        if folder not in self._writable:
            self._check_unlocked(path, folder)
            self._check_access(path, folder, self._root + folder)
            self._writable.add(folder)

    def _check_access(self, path: str, shown: str, folder: str, parent: int | None = None) -> None:
        access = os.R_OK | os.W_OK | os.X_OK
        if not self._dry_run and not os.access(folder, access, dir_fd=parent):
            fix = "run as root" if os.geteuid() else "check its permissions"
            raise Failure(f"{path} cannot be changed, since {shown} is not writable; {fix}")

    def _check_unlocked(self, path: str, needed: str) -> None:
        with suppress(PermissionError), rooted.opened(needed) as descriptor:
            _check_flags(path, needed, descriptor)

    def _check_erasable(self, path: str) -> None:
        size = count = 0
        try:
            with rooted.opened(path, _DIRECTORY) as top:
                device = os.fstat(top).st_dev
                for folder, name, found in _walk(top):
                    size, count = size + found.st_blocks * 512, count + 1
                    shown = f"{name} inside it"
                    if not self._mounts and stat.S_ISDIR(found.st_mode) and found.st_dev != device:
                        raise _holds_a_mount(path, shown)
                    self._check_entry(path, shown, folder, name, found.st_mode)
        except PermissionError:
            if not self._dry_run:
                raise Failure(f"{path} cannot be erased by this user; run as root") from None
        if count:
            self._check_access(path, path, self._root + path)
        self._erased[path] = size, count

    def _check_entry(self, path: str, shown: str, folder: int, name: str, mode: int) -> None:
        if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
            with suppress(PermissionError):
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                descriptor = os.open(name, flags, dir_fd=folder)
                try:
                    _check_flags(path, shown, descriptor)
                    if stat.S_ISDIR(mode) and os.geteuid() and os.listdir(descriptor):
                        self._check_access(path, shown, name, folder)
                finally:
                    os.close(descriptor)

    def _check_fits(self, change: Change, place: _Place) -> None:
        path, new, file_system = change.path, change.new, place.mount.file_system
        assert new is not None
        longest_name = min(place.usage.f_namemax or 255, 255)
        if len(os.fsencode(posixpath.basename(path))) > longest_name:
            raise Failure(f"{path} has a name of over {longest_name} bytes; shorten it")
        if len(os.fsencode(self._root + path)) > LONGEST_PATH:
            raise Failure(f"{path[:100]}... is over {LONGEST_PATH} bytes long; shorten it")
        if (new.hard or new.kind == "link") and file_system in _WITHOUT_LINKS:
            raise Failure(f"{path} is on {file_system}, which has no links; choose another path")
        if file_system == "xfs" and len(os.fsencode(new.target)) > _LONGEST_XFS_TARGET:
            raise Failure(f"{path} has a target of over {_LONGEST_XFS_TARGET} bytes; shorten it")
        largest = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        if not new.hard and 0 <= largest < content.size(new.content):
            raise Failure(f"{path} is over this process's limit on file size; raise `ulimit -f`")

    def _check_hard_link(self, path: str, target: str, place: _Place) -> None:
        other = self._place(posixpath.dirname(target))
        is_mounted = self._root + target in self._mounts
        if is_mounted or (other.device, other.mount) != (place.device, place.mount):
            raise Failure(
                f"{path} is a hard link to {target}, which is on another filesystem or mount; "
                "use a symbolic link"
            )
        if target not in self._made and stat.S_ISREG(os.lstat(self._root + target).st_mode):
            self._check_unlocked(path, target)


def _holds_a_mount(path: str, point: str) -> Failure:
    return Failure(
        f"{path} cannot be overwritten, since that would erase the mount at {point}; "
        "unmount it, or leave overwrite out"
    )


def _check_flags(path: str, shown: str, descriptor: int) -> None:
    """The flags of chattr bind root too."""
    flags = array.array("I", [0, 0])
    with suppress(OSError):  # Many file systems have no such flags.
        fcntl.ioctl(descriptor, _GET_FLAGS, flags)
    for flag, (meaning, letter) in _LOCKING_FLAGS.items():
        if flags[0] & flag:
            raise Failure(
                f"{path} cannot be changed, since {shown} is {meaning}; "
                f"clear that with `chattr -{letter}`"
            )


def _check_ownership(change: Change) -> None:
    """A user other than root can neither give a file away nor adjust someone else's."""
    uid, old, new = os.geteuid(), change.old, change.new
    if new and (new.uid != uid or new.gid not in {os.getegid(), *os.getgroups()}):
        raise Failure(f"{change.path} is to have another owner; run as root")
    if old and old.uid != uid and change.action in ("adjust", "empty"):
        raise Failure(f"{change.path} has another owner; run as root")


def _walk(top: int) -> Iterator[tuple[int, str, os.stat_result]]:
    """Each entry under a directory, with its open parent. One is open at a time, at any depth."""
    current = os.dup(top)
    try:
        names_left = [os.listdir(current)]
        while len(names_left) > 1 or names_left[0]:
            if names_left[-1]:
                name = names_left[-1].pop()
                try:
                    found = os.lstat(name, dir_fd=current)
                except FileNotFoundError:
                    continue
                yield current, name, found
                if not stat.S_ISDIR(found.st_mode):
                    continue
            else:
                name = ".."
            previous, current = current, os.open(name, _DIRECTORY, dir_fd=current)
            os.close(previous)
            if name == "..":
                names_left.pop()
            else:
                names_left.append(os.listdir(current))
    finally:
        os.close(current)
