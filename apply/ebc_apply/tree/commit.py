"""Carrying out the changes. Each is made under a temporary name, and then renamed into place."""

import itertools
import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress

from ebc_apply.tree import content, rooted
from ebc_apply.tree.view import Change, Item
from ebc_core.runtime import erase, files, log
from ebc_core.runtime.errors import Failure


def commit(changes: Sequence[Change], keep_downloads: bool = False) -> None:
    for folder, group in itertools.groupby(changes, lambda each: posixpath.dirname(each.path)):
        with rooted.opened(folder, os.O_RDONLY | os.O_DIRECTORY) as parent:
            for change in group:
                log.debug(f"{change.action} {change.path}")
                try:
                    _carry_out(change, parent)
                except OSError as error:
                    raise OSError(error.errno, error.strerror, change.path) from None
                if change.new and not change.new.hard and not keep_downloads:
                    for download in content.downloads(change.new.content):
                        download.close()  # Frees its space for the next file.
            os.fsync(parent)


def _carry_out(change: Change, parent: int) -> None:
    name, old, new = posixpath.basename(change.path), change.old, change.new
    if new is None:
        erase.remove(parent, name)
    elif change.action in ("adjust", "empty"):
        with rooted.opened(change.path) as descriptor:
            found = os.fstat(descriptor)
            if old is None or (found.st_dev, found.st_ino) != old.inode:
                raise Failure(f"{change.path} changed while it was being planned; run again")
            for inner in os.listdir(descriptor) if change.action == "empty" else ():
                erase.remove(descriptor, inner)
            _finish(descriptor, new)
    else:
        temporary = files.temporary_name(name)
        erase.remove(parent, temporary)
        try:
            _make(temporary, parent, new)
            if old is not None and "directory" in (old.kind, new.kind):
                erase.remove(parent, name)
            os.rename(temporary, name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with suppress(OSError):
                erase.remove(parent, temporary)


def _make(name: str, parent: int, item: Item) -> None:
    if item.hard:
        folder, other = posixpath.split(item.hard)
        with rooted.opened(folder, os.O_PATH | os.O_DIRECTORY) as source:
            os.link(other, name, src_dir_fd=source, dst_dir_fd=parent, follow_symlinks=False)
    elif item.kind == "link":
        os.symlink(item.target, name, dir_fd=parent)
        os.chown(name, item.uid, item.gid, dir_fd=parent, follow_symlinks=False)
    elif item.kind == "directory":
        os.mkdir(name, 0o700, dir_fd=parent)
        descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        try:
            _finish(descriptor, item)
        finally:
            os.close(descriptor)
    else:
        with open(
            os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb"
        ) as file:
            file.writelines(content.chunks(item.content))
            file.flush()
            _finish(file.fileno(), item)


def _finish(descriptor: int, item: Item) -> None:
    os.fchown(descriptor, item.uid, item.gid)  # First, since it clears setuid.
    os.fchmod(descriptor, item.mode)
    os.fsync(descriptor)
