"""Erasing a tree of any depth, without following a link or entering a mount.

Only one directory is open at a time and no path is built, so neither the limit on open files nor
PATH_MAX applies. A mount inside the tree ends the work with EBUSY and keeps its content. To refuse
before anything is erased, ask `mounts.at_or_below` first.
"""

import errno
import os
from collections.abc import Collection
from typing import NamedTuple

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _Level(NamedTuple):
    """A directory between the top of the tree and the one that is open."""

    identity: os.stat_result
    names_left: list[str]


def remove(parent: int, name: str) -> None:
    """Remove whatever has this name in the open directory `parent`. It need not exist."""
    _remove_all(parent, [name])


def empty(parent: int, name: str, keep: Collection[str] = ()) -> None:
    """Remove a directory's entries, except those in `keep`. It may itself be a mount point."""
    directory = os.open(name, _DIRECTORY, dir_fd=parent)
    try:
        _remove_all(directory, [entry for entry in os.listdir(directory) if entry not in keep])
    finally:
        os.close(directory)


def _remove_all(top: int, names: list[str]) -> None:
    current = os.dup(top)
    levels = [_Level(os.fstat(current), names)]
    try:
        while len(levels) > 1 or names:
            names_left = levels[-1].names_left
            if not names_left:
                levels.pop()
                current = _move(current, "..")
                if not os.path.samestat(os.fstat(current), levels[-1].identity):
                    raise OSError(errno.ESTALE, "a directory was moved while it was being erased")
            elif _remove_entry(current, names_left[-1]):
                names_left.pop()
            else:
                current = _move(current, names_left[-1])
                if not (entries := os.listdir(current)):
                    # A damaged file system can say both, and we would go in and out for ever.
                    raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), names_left[-1])
                levels.append(_Level(os.fstat(current), entries))
    finally:
        os.close(current)


def _remove_entry(directory: int, name: str) -> bool:
    """False for a directory that must be emptied first.

    The kernel answers EBUSY for a mount point before it looks at the content, so a directory that
    is reported as not empty is no mount point.
    """
    try:
        try:
            os.unlink(name, dir_fd=directory)
        except IsADirectoryError:
            os.rmdir(name, dir_fd=directory)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):
            return False
        if error.errno != errno.ENOENT:
            raise
    return True


def _move(directory: int, name: str) -> int:
    """Open `name`, and close the directory that it was found in."""
    opened = os.open(name, _DIRECTORY, dir_fd=directory)
    os.close(directory)
    return opened
