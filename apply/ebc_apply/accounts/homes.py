"""Whose a home is, and whether it can be made, moved or removed without harm to anyone else."""

import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import suppress

from ebc_apply.accounts.databases import Database
from ebc_apply.tree.view import Tree, ancestors
from ebc_core.runtime import log, mounts, node, planning
from ebc_core.runtime.errors import Failure

_LONGEST_NAME = 255


class Homes:
    """The users' homes as they are now, by resolved path."""

    def __init__(self, passwd: Database) -> None:
        self._disk, self._uids = Tree(), passwd.ids()
        self._of: dict[str, str] = {}
        self._users_at_or_below: dict[str, set[str]] = {}
        self._taken: dict[str, str] = {}  # Who has each home, or is planned to get it.
        for name in self._uids:
            with suppress(Failure, OSError):
                home = self._of[name] = self._disk.resolve(passwd.rows[name][5], follow=True)
                self._taken[home] = name
                for folder in (home, *ancestors(home)):
                    self._users_at_or_below.setdefault(folder, set()).add(name)
        self._gone: set[str] = set()

    def to_make(self, name: str, given: str) -> str:
        """The resolved home if it is to be made, or "" if it exists or is another user's."""
        if self._disk.get(self._disk.resolve(given)) and not self._disk.get(self._resolve(given)):
            raise Failure(f"the home {given} is a link that leads nowhere; remove the link")
        home = self._resolve(given)
        if self._exists(home):
            return ""
        if (other := self._taken.setdefault(home, name)) != name:
            log.warn(f"the home {home} is not made for {name}, since it is the home of {other}")
            return ""
        if any(len(os.fsencode(part)) > _LONGEST_NAME for part in home.split("/")):
            raise Failure(f"the home has a name of over {_LONGEST_NAME} bytes; shorten it")
        for folder in (home, *ancestors(home)):
            parent, last = posixpath.split(folder)
            if last == ".ssh" and (other := self._taken.get(parent, name)) != name:
                raise Failure(f"the home {home} is among the SSH files of {other}; choose another")
        parent = next(filter(self._exists, ancestors(home)), "/")
        if not os.path.isdir(node.path(parent)):
            raise Failure(f"the home {home} cannot be made, since {parent} is not a directory")
        check_writable(parent)
        return home

    def to_remove(self, name: str, given: str) -> str:
        """The resolved home if it can leave with its user, or "" if it is missing or must stay."""
        home = self._of.get(name)
        item = self._disk.get(home) if home else None
        if home and item is None:
            self._release(name, home)
            return ""
        uid = self._uids.get(name)
        others = self._users_at_or_below.get(home or "", set()) - {name}
        if not home or not item or home == "/" or item.kind != "directory" or item.uid != uid:
            reason = "it is not a directory of that user's own"
        elif home != self._disk.resolve(given):
            reason = "it is a link"
        elif others:
            reason = f"{min(others)} has a home there too"
        else:
            if points := mounts.at_or_below(node.path(home)):
                point = "/" + os.path.relpath(points[0], node.root())
                raise Failure(f"the home {home} holds the mount {point}; unmount it first")
            strangers = set(self._uids.values()) - {0, uid}
            if strangers.isdisjoint(self._owners_in(home)):
                check_writable(posixpath.dirname(home))
                check_writable(home)
                self._release(name, home)
                self._gone.add(home)
                return home
            reason = "it holds another user's files"
        log.advise(f"{given}, which was the home of {name}, is left where it is: {reason}")
        return ""

    def to_move(self, name: str, old: str, new: str) -> tuple[str, str]:
        """The home to take away and the one to make. Either may be ""."""
        present, wanted = self._of.get(name), self._resolve(new)
        if present == wanted or (present and not self._exists(present)):
            return "", ""
        source = self.to_remove(name, old)
        if source and f"{wanted}/".startswith(f"{source}/"):
            raise Failure(f"the home {source} cannot move into itself; choose another home-dir")
        target = self.to_make(name, new)
        if source and not target:
            raise Failure(
                f"the home {source} cannot move to {wanted}, which exists or is another user's; "
                "choose another home-dir"
            )
        if source:
            parent = node.path(next(filter(self._exists, ancestors(target)), "/"))
            if os.stat(parent).st_dev != os.stat(node.path(source)).st_dev:
                room = os.statvfs(parent)
                size = sum(-(-found.st_size // room.f_frsize) for found in _walk(source))
                if room.f_blocks and size > room.f_bfree:
                    raise Failure(f"there is no room for the home at {target}")
        return source, target

    def check_new_owner(self, name: str) -> None:
        """Fail unless the home and its mounts are writable, since usermod changes their ids."""
        home = self._of.get(name, "/")
        if home != "/" and (item := self._disk.get(home)) and item.uid == self._uids[name]:
            for point in mounts.at_or_below(node.path(home)):
                check_writable("/" + os.path.relpath(point, node.root()))
            check_writable(home)

    def _owners_in(self, home: str) -> Iterator[int]:
        if planning.is_on():  # An earlier step of the plan may have changed them.
            return (item.uid for _, item in self._disk.walk(home))
        return (found.st_uid for found in _walk(home))

    def _release(self, name: str, home: str) -> None:
        if self._taken.get(home) == name:
            del self._taken[home]

    def _resolve(self, path: str) -> str:
        return self._disk.resolve(path, follow=True)

    def _exists(self, path: str) -> bool:
        is_gone = not self._gone.isdisjoint([path, *ancestors(path)])
        return not is_gone and os.path.lexists(node.path(path, follow=False))


def check_writable(path: str) -> None:
    if planning.is_on():  # The image may be mounted read-only just for that.
        return
    real = node.path(path)
    if os.statvfs(real).f_flag & os.ST_RDONLY:
        raise Failure(f"{path} is on a read-only filesystem")
    if os.geteuid() == 0 and not os.access(real, os.W_OK):
        raise Failure(f"{path} is immutable; run chattr -i on it")


def _walk(top: str) -> Iterator[os.stat_result]:
    """Everything below a directory that a path can reach. Links are not followed."""
    folders = [node.path(top)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                yield (found := entry.stat(follow_symlinks=False))
                if stat.S_ISDIR(found.st_mode):
                    folders.append(entry.path)
