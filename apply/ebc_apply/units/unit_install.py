"""Finding a unit's file as systemd does, and reading the links that its [Install] asks for."""

import os
import posixpath
import re
from typing import NamedTuple

from ebc_apply.tree.view import Tree
from ebc_core.runtime import log, node

UNITS = "/etc/systemd/system"
SEARCHED = (
    UNITS,
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
DEPENDENCIES = {"WantedBy": ".wants", "RequiredBy": ".requires", "UpheldBy": ".upholds"}
MASK = "/dev/null"

_KINDS_WITH_ALIASES = ("service", "socket", "target", "device", "timer", "path")
_VALID_NAME = re.compile(
    r"(?a)(?=.{1,255}$)[\w:.\\-]+(@[\w:.\\@-]*)?"
    rf"\.({'|'.join(_KINDS_WITH_ALIASES)}|mount|automount|swap|slice|scope)"
)
_MOST_ALIASES = 64
_OS_RELEASE_FIELDS = {
    "%A": "IMAGE_VERSION",
    "%B": "BUILD_ID",
    "%M": "IMAGE_ID",
    "%o": "ID",
    "%w": "VERSION_ID",
    "%W": "VARIANT_ID",
}
_ID_FILES = {"%m": "/etc/machine-id", "%b": "/proc/sys/kernel/random/boot_id"}
_ARCHITECTURES = {"x86_64": "x86-64", "aarch64": "arm64", "ppc64le": "ppc64-le", "i686": "x86"}


class Name(NamedTuple):
    prefix: str
    at: str
    instance: str
    kind: str

    @classmethod
    def of(cls, name: str) -> "Name":
        stem, _, kind = name.rpartition(".")
        return cls(*stem.partition("@"), kind)

    def __str__(self) -> str:
        return f"{self.prefix}{self.at}{self.instance}.{self.kind}"

    @property
    def template(self) -> str:
        return str(self._replace(instance=""))

    @property
    def is_template(self) -> bool:
        return bool(self.at and not self.instance)


class UnitFile:
    """A unit that exists. `name` is its own name, even if it was asked for by an alias."""

    def __init__(self, name: Name, path: str, text: str, tree: Tree) -> None:
        self.name, self.path, self._tree = name, path, tree
        self.is_masked = not text
        self.texts = [text, *_dropins(name, tree)] if text else []
        self._install = _install(self.texts)
        # The name that is enabled, which for a template is its default instance.
        self.enabled_name = name
        if name.is_template and (default := self._install.get("DefaultInstance")):
            instance = name._replace(instance=self._expand(default[-1]))
            if _VALID_NAME.fullmatch(str(instance)):
                self.enabled_name = instance

    def also(self) -> list[str]:
        return self._units("Also")

    def links(self) -> list[str]:
        """Return the links that enable the unit, relative to /etc/systemd/system."""
        name = self.enabled_name
        links = [
            f"{owner}{suffix}/{name}"
            for key, suffix in DEPENDENCIES.items()
            for owner in self._units(key)
            if not name.is_template or Name.of(owner).at
        ]
        for word in self._install.get("Alias", ()):
            if (alias := self._alias(self._expand(word))) is None:
                log.warn(f"{self.name}: a name in its Alias= cannot be its alias, and is ignored")
            elif alias != str(self.name):
                links.append(alias)
        return links

    def _alias(self, word: str) -> str | None:
        own = self.name
        folder, slash, last = word.rpartition("/")
        if not _VALID_NAME.fullmatch(last) or own.kind not in _KINDS_WITH_ALIASES:
            return None
        alias = Name.of(last)
        if slash:  # The old way to write WantedBy=, as in Alias=multi-user.target.wants/a.service.
            owner, _, suffix = folder.rpartition(".")
            is_folder = _VALID_NAME.fullmatch(owner) and suffix in ("wants", "requires")
            return word if is_folder and str(own) in (last, alias.template) else None
        if alias.is_template:
            alias = alias._replace(instance=own.instance)
        fits = (alias.kind, alias.at) == (own.kind, own.at) and own.instance in ("", alias.instance)
        return str(alias) if fits else None

    def _units(self, key: str) -> list[str]:
        names = [self._expand(word) for word in self._install.get(key, ())]
        valid = [name for name in names if _VALID_NAME.fullmatch(name)]
        if valid != names:
            log.warn(f"{self.name}: a name in its {key}= is not a unit's, and is ignored")
        return valid

    def _expand(self, word: str) -> str:
        return re.sub("%.", lambda match: self._specifier(match[0]), word)

    def _specifier(self, specifier: str) -> str:
        """Expand a specifier such as %i.

        An unknown one stays as it is, which makes the name invalid.
        """
        if specifier in _OS_RELEASE_FIELDS:
            release = next(filter(None, map(self._tree.read, node.OS_RELEASE)), "")
            return node.parse_os_release(release).get(_OS_RELEASE_FIELDS[specifier], "")
        if specifier in _ID_FILES:
            text = self._tree.read(_ID_FILES[specifier])
            return (text or "").strip().replace("-", "") or specifier
        name, machine = self.enabled_name, os.uname()
        return {
            "%i": name.instance,
            "%j": name.prefix.rpartition("-")[2],
            "%n": str(name),
            "%N": str(name).rpartition(".")[0],
            "%p": name.prefix,
            "%a": _ARCHITECTURES.get(machine.machine, machine.machine),
            "%H": machine.nodename,
            "%l": machine.nodename.partition(".")[0],
            "%v": machine.release,
            "%u": "root",
            "%g": "root",
            "%U": "0",
            "%G": "0",
        }.get(specifier, specifier)


def is_searched(path: str, tree: Tree) -> bool:
    """Tell whether a resolved path is in one of the folders where systemd looks for units."""
    folder = posixpath.dirname(path)
    return folder in SEARCHED or any(folder == tree.resolve(each, follow=True) for each in SEARCHED)


def link_target(path: str, target: str, tree: Tree) -> str:
    """Return where a link leads in one step."""
    return tree.resolve(posixpath.join(posixpath.dirname(path), target))


def find(asked: str, tree: Tree) -> UnitFile | None:
    """Find a unit's file.

    A link to another unit is an alias. A link out of systemd's folders keeps its own name.
    """
    name = Name.of(asked)
    for _ in range(_MOST_ALIASES):
        candidates = (f"{d}/{n}" for n in (str(name), name.template) for d in SEARCHED)
        path = next((each for each in candidates if tree.get(tree.resolve(each))), None)
        if path is None:
            return None
        if (real := tree.resolve(path, follow=True)) == MASK:
            return UnitFile(name, MASK, "", tree)
        here = tree.resolve(path)
        if (item := tree.get(here)) and item.kind == "link":
            path = link_target(here, item.target, tree)
            other = Name.of(posixpath.basename(path))
            other = other._replace(instance=name.instance) if other.is_template else other
            if is_searched(path, tree) and other != name and other.kind == name.kind:
                name = other
                continue
        else:
            path = here
        text = tree.read(real)
        return None if text is None else UnitFile(name, path, text, tree)
    return None


def _dropins(name: Name, tree: Tree) -> list[str]:
    folders = [f"{d}/{n}.d" for n in dict.fromkeys([str(name), name.template]) for d in SEARCHED]
    chosen = {
        entry: f"{folder}/{entry}"
        for folder in reversed(folders)
        for entry in tree.names(folder)
        if entry.endswith(".conf") and not entry.startswith(".")
    }
    return [tree.read(chosen[entry]) or "" for entry in sorted(chosen)]


def _install(texts: list[str]) -> dict[str, list[str]]:
    """Return the [Install] sections. An empty assignment clears its list, except for `Also=`."""
    values: dict[str, list[str]] = {}
    for text in texts:
        lines = (line.strip() for line in text.removeprefix("\ufeff").splitlines())
        joined = "".join(f"{line}\n" for line in lines if not line.startswith(("#", ";")))
        section = ""
        for line in joined.replace("\\\n", " ").split("\n"):
            key, equals, value = map(str.strip, line.partition("="))
            if line.startswith("["):
                section = line
            elif equals and section == "[Install]":
                if not value and key != "Also":
                    values.pop(key, None)
                values.setdefault(key, []).extend(word.strip("\"'") for word in value.split())
    return values
