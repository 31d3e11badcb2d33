"""Reading the SSH server's configuration, as far as it holds for every connection."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator

from ebc_apply.tree.view import Tree

FOLDER = "/etc/ssh"
MAIN = f"{FOLDER}/sshd_config"
_VENDORS = "/usr/etc/ssh/sshd_config"
_DEEPEST_INCLUDE = 4


def directives(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each keyword in lower case, with its arguments, up to the first Match block."""
    for keyword, rest in re.findall(r"(?m)^[ \t]*(\w+)[ \t=]+([^#\n]*)", text):
        if keyword.lower() == "match":
            return
        yield keyword.lower(), [word.strip('"') for word in rest.split()]


class SshdConfig:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._values: dict[str, list[str]] = {}
        text = tree.read(MAIN)
        text = tree.read(_VENDORS) if text is None else text
        self.exists = text is not None
        self._read(text or "", _DEEPEST_INCLUDE)

    def all(self, keyword: str) -> list[str]:
        return self._values.get(keyword.lower(), [])

    def first(self, keyword: str, default: str) -> str:
        """For most keywords, sshd takes the first value that it reads."""
        return next(iter(self.all(keyword)), default).lower()

    def refuses_keys_when_locked(self) -> bool:
        """Without PAM, sshd refuses every login to an account whose hash starts with `!`."""
        return self.exists and self.first("UsePAM", "no") != "yes"

    def list_that_refuses(self, user: str, groups: set[str]) -> str | None:
        """Return the keyword that keeps this user out, from whatever host it connects."""
        for kind, names in (("Users", {user}), ("Groups", groups)):
            if any(fnmatch.filter(names, each) for each in self.all(f"Deny{kind}")):
                return f"Deny{kind}"
            allowed = [each.rpartition("@")[0] or each for each in self.all(f"Allow{kind}")]
            if allowed and not any(fnmatch.filter(names, each) for each in allowed):
                return f"Allow{kind}"
        return None

    def _read(self, text: str, depth: int) -> None:
        for keyword, arguments in directives(text):
            self._values.setdefault(keyword, []).extend(arguments)
            for pattern in arguments if keyword == "include" and depth else ():
                folder, glob = posixpath.split(posixpath.join(FOLDER, pattern))
                for name in fnmatch.filter(self._tree.names(folder), glob):
                    self._read(self._tree.read(f"{folder}/{name}") or "", depth - 1)
