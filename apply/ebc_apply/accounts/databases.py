"""The account databases and the defaults of the shadow tools, as they are on the node."""

import grp
import pwd
import re
from functools import cached_property

from ebc_apply.tree.view import Tree
from ebc_core.logins import passwd
from ebc_core.runtime import node

_LOGIN_DEFS = "/etc/login.defs"


class Database(passwd.Database):
    """A database in a tree, by default the disk. It also knows the accounts kept elsewhere."""

    def __init__(self, name: str, tree: Tree | None = None) -> None:
        super().__init__(name, tree or Tree())

    def get(self, name: str) -> list[str] | None:
        if (row := self.rows.get(name)) and row[2].isdecimal():
            return row
        return self.elsewhere(name)

    def elsewhere(self, who: str | int) -> list[str] | None:
        """Return the row of an account that is kept outside /etc, as Flatcar's are, or None."""
        if not node.is_live():
            return None
        try:
            if self.path == "/etc/passwd":
                found = [*(pwd.getpwuid(who) if isinstance(who, int) else pwd.getpwnam(who))]
            else:
                found = [*(grp.getgrgid(who) if isinstance(who, int) else grp.getgrnam(who))]
        except KeyError:
            return None
        is_local = any(row[0] == found[0] for row in self.lines)
        return None if is_local else list(map(str, found))


class Defaults:
    """/etc/login.defs and /etc/default/useradd."""

    def __init__(self, tree: Tree | None = None) -> None:
        self._tree = tree

    @cached_property
    def _values(self) -> dict[str, str]:
        tree = self._tree or Tree()
        # With libeconf, as on openSUSE, the distribution's file is in /usr/etc and drop-ins count.
        main = "/usr/etc/login.defs" if tree.read(_LOGIN_DEFS) is None else _LOGIN_DEFS
        folders = ["/usr/etc/login.defs.d"] * (main != _LOGIN_DEFS) + [f"{_LOGIN_DEFS}.d"]
        paths = [f"{x}/{n}" for x in folders for n in sorted(tree.names(x)) if n.endswith(".defs")]
        text = "\n".join(tree.read(path) or "" for path in (main, *paths, "/etc/default/useradd"))
        return dict(re.findall(r'(?m)^[ \t]*([A-Z_]+)[ \t=]+"?([^\s"]+)', text))

    def text(self, key: str, default: str) -> str:
        return self._values.get(key, default)

    def number(self, key: str, default: int) -> int:
        text = self.text(key, "")
        try:
            return int(text, 8 if re.match("0[0-9]", text) else 0)
        except ValueError:
            return default

    def id_range(self, kind: str, system: bool) -> range:
        """Return the ids to hand out, in order. `kind` is UID or GID, and system ids count down."""
        least = self.number(f"{kind}_MIN", 1000)
        if system:
            top = self.number(f"SYS_{kind}_MAX", least - 1)
            return range(top, self.number(f"SYS_{kind}_MIN", 101) - 1, -1)
        return range(least, self.number(f"{kind}_MAX", 60000) + 1)


class Ids:
    """Who will have which uid, or gid, after the commands that are planned so far."""

    def __init__(self, known: Database) -> None:
        self.of: dict[str, int] = {}
        self._known = known
        self._names: dict[int, set[str]] = {}
        self._next: dict[range, int] = {}  # In each range, the index after the last id in use.
        for name, number in known.ids().items():
            self.set(name, number)

    def set(self, name: str, number: int | None) -> None:
        if name in self.of:
            self._names[self.of.pop(name)].discard(name)
            self._next.clear()
        if number is not None:
            self.of[name] = number
            self._names.setdefault(number, set()).add(name)
            for ids, index in self._next.items():
                if number in ids:
                    self._next[ids] = max(index, ids.index(number) + 1)

    def holder(self, number: int) -> str | None:
        if names := self._names.get(number):
            return min(names)
        return row[0] if (row := self._known.elsewhere(number)) else None

    def free(self, ids: range) -> int | None:
        """The id that the tools would hand out."""
        if ids not in self._next:
            used = (ids.index(number) + 1 for number in self.of.values() if number in ids)
            self._next[ids] = max(used, default=0)
        parts = (ids[self._next[ids] :], ids)
        return next((n for part in parts for n in part if not self.holder(n)), None)
