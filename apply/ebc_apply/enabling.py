"""Enabling and disabling units: the links that `systemctl enable` would make, inside any root."""

import posixpath
import re
from typing import NamedTuple

from ebc_apply.tree import Item, Tree
from ebc_apply.unit_files import UNITS
from ebc_core.runtime import log
from ebc_core.userdata.schema.provision import Unit

_SEARCHED = (
    UNITS,
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
DEPENDENCIES = {"WantedBy": ".wants", "RequiredBy": ".requires", "UpheldBy": ".upholds"}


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


class _Found(NamedTuple):
    name: Name  # Its own, where it was asked for by an alias.
    path: str
    install: dict[str, list[str]]


def plan(units: dict[str, Unit], tree: Tree) -> None:
    """Disabling comes first, so that a unit's own `enabled` beats another's `Also=`."""
    done = {name for name, unit in units.items() if unit.enabled is not None}
    unwanted: set[str] = set()
    for name, unit in units.items():
        if unit.enabled is False:
            unwanted |= _disabled_with(name, tree, done)
    if unwanted:
        _unlink(unwanted, tree)
    for name, unit in units.items():
        if unit.enabled:
            _enable(name, tree, done)


def _enable(asked: str, tree: Tree, done: set[str]) -> None:
    found = _find(Name.of(asked), tree)
    if found is None or found.path == "/dev/null":
        log.warn(f"{asked} is not enabled: it {'is masked' if found else 'does not exist'}")
        return
    name, install = found.name, found.install
    if name.is_template and install.get("DefaultInstance"):
        name = name._replace(instance=install["DefaultInstance"][-1])
    links = [
        f"{owner}{suffix}/{name}"
        for key, suffix in DEPENDENCIES.items()
        for owner in _listed(install, key, name)
        if not name.is_template or Name.of(owner).at
    ]
    for alias in map(Name.of, _listed(install, "Alias", name)):
        links.append(
            str(alias._replace(instance=found.name.instance) if alias.is_template else alias)
        )
    for link in links:
        path = tree.resolve(f"{UNITS}/{link}")
        old = tree.get(path)
        if old is None or (old.kind == "link" and old.target != "/dev/null" and "/" not in link):
            tree.put(path, Item("link", target=found.path))
    also = _listed(install, "Also", name)
    if not links and not also:
        reason = "it is a template; name an instance" if name.is_template else "it has no [Install]"
        log.warn(f"{asked} is not enabled: {reason}")
    for other in also:
        if other not in done:
            done.add(other)
            _enable(other, tree, done)


def _disabled_with(asked: str, tree: Tree, done: set[str]) -> set[str]:
    """The unit's names, and those of the units in its `Also=`."""
    found = _find(Name.of(asked), tree)
    names = {asked, str(found.name)} if found else {asked}
    for other in _listed(found.install, "Also", found.name) if found else ():
        if other not in done:
            done.add(other)
            names |= _disabled_with(other, tree, done)
    return names


def _unlink(names: set[str], tree: Tree) -> None:
    entries = tree.names(UNITS)
    folders = [entry for entry in entries if entry.endswith(tuple(DEPENDENCIES.values()))]
    for link in entries + [f"{f}/{inner}" for f in folders for inner in tree.names(f"{UNITS}/{f}")]:
        item = tree.get(path := tree.resolve(f"{UNITS}/{link}"))
        if item is None or item.kind != "link" or item.target == "/dev/null":
            continue
        own, target = posixpath.basename(link), posixpath.basename(item.target)
        is_alias = target in names and target != own
        if is_alias or ("/" in link and names & {own, Name.of(own).template}):
            tree.put(path, None)


def _find(name: Name, tree: Tree) -> _Found | None:
    for path in (f"{d}/{n}" for n in (str(name), name.template) for d in _SEARCHED):
        real = tree.resolve(path, follow=True)
        text = "" if real == "/dev/null" else tree.read(real)
        if text == "":
            return _Found(name, "/dev/null", {})
        if text is not None:
            if (own := Name.of(posixpath.basename(real))).kind == name.kind:
                name = own._replace(instance=name.instance) if own.is_template else own
            return _Found(name, real, _install("\n[]\n".join([text, *_dropins(name, tree)])))
    return None


def _dropins(name: Name, tree: Tree) -> list[str]:
    folders = [f"{d}/{n}.d" for d in _SEARCHED for n in dict.fromkeys([str(name), name.template])]
    chosen = {
        entry: f"{folder}/{entry}"
        for folder in reversed(folders)
        for entry in tree.names(folder)
        if entry.endswith(".conf")
    }
    return [tree.read(chosen[entry]) or "" for entry in sorted(chosen)]


def _install(text: str) -> dict[str, list[str]]:
    """The [Install] sections. An empty assignment clears its list."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").splitlines())
    joined = "\n".join(x for x in lines if not x.startswith(("#", ";"))).replace("\\\n", " ")
    values: dict[str, list[str]] = {}
    section = ""
    for line in joined.split("\n"):
        key, equals, value = line.partition("=")
        if line.startswith("["):
            section = line
        elif equals and section == "[Install]":
            words = [word.strip("\"'") for word in value.split()]
            values[key.strip()] = [*values.get(key.strip(), []), *words] if words else []
    return values


def _listed(install: dict[str, list[str]], key: str, name: Name) -> list[str]:
    specifiers = {
        "%i": name.instance,
        "%j": name.prefix.rpartition("-")[2],
        "%n": str(name),
        "%N": str(name).rpartition(".")[0],
        "%p": name.prefix,
    }
    valid = []
    for word in install.get(key, ()):
        unit = "".join(specifiers.get(piece, piece) for piece in re.split("(%.)", word))
        if re.fullmatch(r"(?a)[\w:.\\@-]+\.[a-z]+", unit):
            valid.append(unit)
        else:
            log.warn(f"{name}: a name in its {key}= is not a unit's, and is ignored")
    return valid
