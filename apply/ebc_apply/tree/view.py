"""The node's file tree as it will be: what is planned, laid over what is on disk."""

import os
import posixpath
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ebc_apply.tree import content
from ebc_apply.tree.content import Content, Span
from ebc_core.runtime import node, planning
from ebc_core.runtime.errors import Failure

_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}
_HOMES = ("/home", "/var/home")
_MOST_LINKS = 40
_OURS = -1  # As an id: that of whoever applies the settings, which a tree fills in.

Key = tuple[str, ...]  # Under `settings`.


class Item(NamedTuple):
    kind: str
    mode: int = 0o777
    uid: int = _OURS
    gid: int = _OURS
    content: Content = ()
    target: str = ""  # What a link holds.
    hard: str = ""  # The resolved path of which this is to be another name.
    inode: tuple[int, int] | None = None
    names: int = 1

    def substance(self) -> Content:
        """Return a file's content, or a link's target. That is what a digest covers."""
        return self.content or (self.target.encode(errors="surrogateescape"),)


class Change(NamedTuple):
    action: str  # create, replace, adjust (mode and owner only), empty or remove
    path: str
    old: Item | None
    new: Item | None
    keys: tuple[Key, ...] = ()  # The settings that have a say in it.


class Foreseen:
    """What the earlier steps of a plan would have left. Its trees take that for the disk."""

    def __init__(self) -> None:
        self.changes: list[Change] = []  # Those that the plan is to show.
        self.items: dict[str, Item | None] = {}
        self.names: dict[str, set[str]] = {}
        self.emptied: set[str] = set()  # Paths under which nothing on the disk would be left.

    def add(self, changes: Sequence[Change]) -> None:
        for change in changes:
            self.items[change.path] = change.new
            folder, name = posixpath.split(change.path)
            self.names.setdefault(folder, set()).add(name)
            if change.action != "adjust":
                self.emptied.add(change.path)


def ancestors(path: str) -> Iterator[str]:
    """The directories above a resolved path, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


class Tree:
    """Paths are resolved ones, except for `resolve`, `read` and `names`."""

    def __init__(self) -> None:
        self.planned: dict[str, Item | None] = {}
        self.parents: set[str] = set()  # Every directory above a planned item.
        self.implied: set[str] = set()  # Directories planned only as another item's parents.
        self._inside: dict[str, set[str]] = {}  # The planned names in each directory.
        self._new: set[str] = set()  # Directories that keep nothing of what is on disk.
        self._asked: dict[tuple[int, int] | None, set[str]] = {}  # Names we want for an inode.
        self._root = node.root().rstrip("/")
        top, plan = os.stat(node.root()), planning.current()
        # Whoever unpacks an image without being root owns what root will own.
        self._as_root = (top.st_uid, top.st_gid) if plan else (0, 0)
        self._trusted = {0} if plan else {0, os.geteuid(), top.st_uid}
        self._owner = (0, 0) if plan else (os.geteuid(), os.getegid())
        self._foreseen = plan.memory(Foreseen) if plan else Foreseen()
        self._cause: tuple[Key, ...] = ()
        self._keys: dict[str, tuple[Key, ...]] = {}

    def now_planning(self, *keys: Key) -> None:
        """Name the settings that ask for what is planned next, for `blame` and `plan`."""
        self._cause = keys

    def get(self, path: str) -> Item | None:
        return self.planned[path] if path in self.planned else self.on_disk(path)

    def put(self, path: str, item: Item | None) -> None:
        """Plan an item, and the directories that it needs."""
        missing = []
        for parent in ancestors(path):
            found = self.get(parent)
            if found is None:
                missing.append(parent)
            elif found.kind != "directory":
                raise Failure(f"{path} cannot be made, since {parent} is not a directory")
            elif parent in self.parents:
                break
            self.parents.add(parent)
        for parent in reversed(missing):
            self._set(parent, Item("directory", 0o755))
            self._new.add(parent)
            self.implied.add(parent)
        self._set(path, item)

    def _set(self, path: str, item: Item | None) -> None:
        if item and _OURS in (item.uid, item.gid):
            uid, gid = self._owner
            item = item._replace(
                uid=uid if item.uid == _OURS else item.uid,
                gid=gid if item.gid == _OURS else item.gid,
            )
        self.planned[path] = item
        self._keys[path] = tuple(dict.fromkeys((*self._keys.get(path, ()), *self._cause)))
        self.implied.discard(path)
        folder, name = posixpath.split(path)
        self._inside.setdefault(folder, set()).add(name)

    def put_empty(self, path: str, directory: Item) -> None:
        self.put(path, directory)
        self._new.add(path)

    def on_disk(self, path: str) -> Item | None:
        if path in self._foreseen.items:
            return None if self._is_hidden(path) else self._foreseen.items[path]
        if self._foreseen.emptied and not self._foreseen.emptied.isdisjoint(ancestors(path)):
            return None
        try:
            found = os.lstat(self._root + path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            if self._is_hidden(path):
                return None
            if not isinstance(error, PermissionError):
                raise
            planning.pass_over_unreadable(error, posixpath.dirname(path))
            return None
        if self._is_hidden(path):
            return None
        kind = _KINDS.get(stat.S_IFMT(found.st_mode), "special file")
        return Item(
            kind,
            stat.S_IMODE(found.st_mode),
            0 if found.st_uid == self._as_root[0] else found.st_uid,
            0 if found.st_gid == self._as_root[1] else found.st_gid,
            content=(Span(path, 0, found.st_size),) if kind == "file" else (),
            target=os.readlink(self._root + path) if kind == "link" else "",
            inode=(found.st_dev, found.st_ino),
            names=found.st_nlink,
        )

    def _is_hidden(self, path: str) -> bool:
        """Whether the plan erases what the disk has at this path."""
        return bool(self._new) and not self._new.isdisjoint(ancestors(path))

    def resolve(self, path: str, follow: bool = False) -> str:
        """Resolve links and `..` inside the root; a link in the last place only with `follow`."""
        ahead, here, links = path.rstrip("/").split("/")[::-1], "/", 0
        while ahead:
            name = ahead.pop()
            step = posixpath.normpath(posixpath.join(here, name))
            item = self.get(step) if name not in ("", ".", "..") and (ahead or follow) else None
            if item is None or item.kind != "link":
                here = step
                continue
            if item.uid not in self._trusted or self.is_a_users(step):
                raise Failure(
                    f"{path} leads through the link {step}, which a user other than root could "
                    "have planted; remove the link, or give the real path"
                )
            if (links := links + 1) > _MOST_LINKS:
                raise Failure(f"{path} leads through a loop of links")
            ahead += item.target.split("/")[::-1]
            here = "/" if item.target.startswith("/") else here
        return here

    def is_a_users(self, path: str) -> bool:
        """Whether someone other than root may decide what is at this path."""
        return any(
            posixpath.dirname(parent) in _HOMES or (item and item.uid not in self._trusted)
            for parent in ancestors(path)
            for item in [self.get(parent)]
        )

    def read(self, path: str) -> str | None:
        item = self.get(self.resolve(path, follow=True))
        if item is None or item.kind != "file":
            return None
        return content.whole(item.content).decode(errors="surrogateescape")

    def names(self, path: str) -> list[str]:
        """What is in a directory."""
        folder = self.resolve(path, follow=True)
        found = {*self._inside.get(folder, ()), *self._foreseen.names.get(folder, ())}
        item = None if folder in self._foreseen.emptied else self.on_disk(folder)
        if item and item.kind == "directory":
            try:
                found.update(os.listdir(self._root + folder))
            except PermissionError as error:
                planning.pass_over_unreadable(error, folder)
        return sorted(name for name in found if self.get(f"{folder}/{name}"))

    def walk(self, folder: str) -> Iterator[tuple[str, Item]]:
        """The folder and all in it, parents first, each by the rest of its path."""
        waiting = [""]
        while waiting:
            inner = waiting.pop()
            if item := self.get(folder + inner):
                yield inner, item
                if item.kind == "directory":
                    waiting += [f"{inner}/{name}" for name in self.names(folder + inner)]

    def changes(self) -> list[Change]:
        """How the plan differs from the disk. Parents come first, and hard links last."""
        found: dict[str, Change] = {}
        olds = {path: self.on_disk(path) for path in self.planned}
        # Entries that are to be files of their own, and are names of one file now.
        entries_of = Counter(
            old.inode
            for path, new in self.planned.items()
            if new and not new.hard and (old := olds[path])
        )
        for path, new in sorted(self.planned.items(), key=_order):
            old = olds[path]
            is_shared = old is not None and old.names > 1 and entries_of[old.inode] > 1
            if action := self._action(path, old, new, found, is_shared):
                found[path] = Change(action, path, old, new, self._keys[path])
        return list(found.values())

    def _action(
        self,
        path: str,
        old: Item | None,
        new: Item | None,
        earlier: dict[str, Change],
        is_shared: bool,
    ) -> str | None:
        if old is None or new is None:
            return "create" if new else "remove" if old else None
        if new.hard:
            target = self.on_disk(new.hard)
            is_rewritten = new.hard in earlier and earlier[new.hard].action != "adjust"
            return "replace" if is_rewritten or not target or target.inode != old.inode else None
        if (old.kind, old.target) != (new.kind, new.target):
            return "replace"
        if path in self._new:
            return "empty"
        if not content.same(old.content, new.content):
            return "replace"
        is_given_whole = new.inode is None  # A kept file carries the inode that it was read from.
        if (old.mode, old.uid, old.gid) == (new.mode, new.uid, new.gid):
            return "replace" if old.kind == "file" and is_shared and is_given_whole else None
        # A new mode or owner would reach the file's other names too.
        must_part = old.kind == "file" and old.names > 1 and (is_shared or is_given_whole)
        return (
            "replace" if old.kind == "link" or must_part or self.is_planted(path, old) else "adjust"
        )

    def expect_hard_link(self, path: str, target: str) -> None:
        """Note that both names were asked for, if an earlier run has made this link."""
        found, other = self.on_disk(path), self.on_disk(target)
        if found and other and found.inode == other.inode:
            self._asked.setdefault(found.inode, set()).update((path, target))

    def is_planted(self, path: str, item: Item) -> bool:
        """Whether this could be a user's hard link to someone else's file."""
        known = self._asked.get(item.inode, set())
        is_explained = item.names == 1 or (path in known and item.names == len(known))
        return item.kind == "file" and not is_explained and self.is_a_users(path)


def _order(entry: tuple[str, Item | None]) -> tuple[bool, list[str]]:
    path, item = entry
    return bool(item and item.hard), path.split("/")
