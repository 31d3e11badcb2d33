"""Enabling and disabling units: the links that `systemctl enable` would make, inside any root."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Item, Key, Tree
from ebc_apply.units.unit_install import (
    DEPENDENCIES,
    MASK,
    SEARCHED,
    UNITS,
    Name,
    UnitFile,
    find,
    is_searched,
    link_target,
)
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision
from ebc_core.state import enabled_units

PRESET = enabled_units.PRESET
_Links = dict[str, str]  # The target of each link, by the link's resolved path.


class _Record(msgspec.Struct):
    """The links that we made to enable each unit, with those of the units in its `Also=`."""

    units: dict[str, _Links] = {}


def recorded_links() -> dict[str, _Links]:
    return (state.read_struct(state.UNIT_LINKS, _Record) or _Record()).units


class Enabler:
    """Make it before any file changes, since it may have to read the earlier unit files."""

    def __init__(self, provision: Provision, journal: Journal) -> None:
        self._provision = provision
        self._packages_follow = provision.has("packages") and bool(provision.packages.install)
        units = provision.units.items()
        self._wishes = {name: unit.enabled for name, unit in units if unit.enabled is not None}
        self.to_disable = [name for name, is_enabled in self._wishes.items() if not is_enabled]
        self._stored = (
            state.read_struct(state.UNIT_LINKS, _Record) if self._wishes else None
        ) or _Record()
        self._earlier = dict(self._stored.units)
        self._made = self._earlier
        # Release 0.1.0 kept no record. Its links are those that the unit file on disk asks for.
        disk = Tree()
        for name in _enabled_by_preset(journal) & self._wishes.keys() - self._earlier.keys():
            with suppress(Failure):
                if unit := find(name, disk):
                    paths = [disk.resolve(f"{UNITS}/{link}") for link in unit.links()]
                    self._earlier[name] = dict.fromkeys(paths, unit.path)

    def plan(self, tree: Tree) -> None:
        """Plan the links.

        Removals come first, so that an alias can pass from one unit to another.
        """
        if not self._wishes:
            return
        seen = set(self._wishes)  # A unit's own `enabled` beats another's `Also=`.
        disabled = {
            name: {own for each, unit in _with_also(name, tree, seen) for own in _names(each, unit)}
            for name, is_enabled in self._wishes.items()
            if not is_enabled
        }
        seen = set(self._wishes)
        wanted = {
            name: self._wanted_links(name, tree, seen)
            for name, is_enabled in self._wishes.items()
            if is_enabled
        }
        kept = {tree.resolve(path) for path in self._provision.links}
        self._made = {name: old for name, old in self._earlier.items() if name not in self._wishes}
        ours = self._remove_outdated(wanted, kept, tree)
        if disabled:
            tree.now_planning(*map(_key, disabled))
            _unlink(set().union(*disabled.values()), kept, tree)
            self._warn_of_vendor_links(disabled, tree)
        for name, links in wanted.items():
            tree.now_planning(_key(name))
            self._made[name] = {}
            for path, target in links.items():
                if _link(name, path, target, kept, tree) or path in ours:
                    self._made[name][path] = item.target if (item := tree.get(path)) else target

    def remember(self) -> None:
        """Call before the unit files change, so that a killed run forgets no earlier link."""
        self._save(self._earlier)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record the links around the commit.

        Until it ends, the old links and the new ones may both exist.
        """
        self._save(
            self._earlier | {n: self._earlier.get(n, {}) | new for n, new in self._made.items()}
        )
        yield
        self._save(self._made)

    def _save(self, units: dict[str, _Links]) -> None:
        if (record := _Record(units)) != self._stored:
            state.write_struct(state.UNIT_LINKS, record)
            self._stored = record

    def _wanted_links(self, asked: str, tree: Tree, seen: set[str]) -> _Links:
        wanted: _Links = {}
        for name, unit in _with_also(asked, tree, seen):
            if unit is None and self._packages_follow:
                log.info(f"{name} does not exist yet; it is looked for again after the packages")
                continue
            if unit is None or unit.is_masked:
                log.warn(f"{name} is not enabled: it {'is masked' if unit else 'does not exist'}")
                continue
            links = unit.links()
            if not links and not unit.also():
                is_template = unit.enabled_name.is_template
                reason = "is a template; name an instance" if is_template else "has no [Install]"
                log.warn(f"{name} is not enabled: it {reason}")
            if unit.enabled_name != unit.name:
                instance = find(str(unit.enabled_name), tree)
                if (instance and instance.is_masked) or (
                    self._wishes.get(str(unit.enabled_name)) is False
                ):
                    log.warn(f"{name} is not enabled: its default instance is masked or disabled")
                    links = [link for link in links if "/" not in link]
            if not is_searched(unit.path, tree):
                links.append(str(unit.name))
            wanted |= {tree.resolve(f"{UNITS}/{link}"): unit.path for link in links}
        return wanted

    def _remove_outdated(self, wanted: dict[str, _Links], kept: set[str], tree: Tree) -> set[str]:
        """Remove our earlier links that no unit asks for now. Returns those that stay ours."""
        needed = kept.union(*wanted.values(), *self._made.values())
        ours = set()
        for name, links in self._earlier.items():
            tree.now_planning(_key(name))
            for path, target in links.items():
                item = tree.get(path)
                if item is None or item.target != target:
                    continue  # Someone has changed it since.
                # `systemctl disable` leaves the aliases of an instance.
                is_alias = posixpath.dirname(path) == UNITS
                if path in needed or (is_alias and name not in wanted and Name.of(name).instance):
                    ours.add(path)
                else:
                    tree.put(path, None)
        return ours

    def _warn_of_vendor_links(self, disabled: dict[str, set[str]], tree: Tree) -> None:
        """Warn of links outside /etc. They are the image's, and disabling cannot remove them."""
        starters: dict[str, str] = {}
        for folder in SEARCHED[1:]:
            for path, _ in _links_under(folder, tree):
                inner = "/".join(path.split("/")[-2:])
                is_dependency = posixpath.dirname(inner).endswith(tuple(DEPENDENCIES.values()))
                if is_dependency and tree.resolve(f"{UNITS}/{inner}", follow=True) != MASK:
                    starters |= dict.fromkeys(_known_as(path, tree), path)
        for name, names in disabled.items():
            for each in sorted(names & starters.keys()):
                if (unit := find(each, tree)) and not unit.is_masked:
                    log.advise(
                        f"{name} is disabled, but {starters[each]} still starts {each}; "
                        "set mask = true for it to keep it from starting"
                    )


def _key(unit: str) -> Key:
    return ("provision", "units", unit, "enabled")


def _with_also(asked: str, tree: Tree, seen: set[str]) -> Iterator[tuple[str, UnitFile | None]]:
    """Yield the unit, and all that its `Also=` leads to and that is not in `seen` yet."""
    waiting = [asked]
    while waiting:
        unit = find(name := waiting.pop(), tree)
        yield name, unit
        for other in unit.also() if unit else ():
            if other not in seen:
                seen.add(other)
                waiting.append(other)


def _names(asked: str, unit: UnitFile | None) -> set[str]:
    return {asked, str(unit.name)} if unit else {asked}


def _link(name: str, path: str, target: str, kept: set[str], tree: Tree) -> bool:
    """Plan one link, unless an equal one or someone else's is there. Says whether it did."""
    if old := tree.get(path):
        now = link_target(path, old.target, tree) if old.kind == "link" else path
        is_same_unit = posixpath.basename(now) == posixpath.basename(target) and all(
            is_searched(each, tree) for each in (now, target)
        )
        real = tree.resolve(path, follow=True)
        if is_same_unit or real == tree.resolve(target, follow=True):
            return False
        is_dependency = posixpath.dirname(path).endswith(tuple(DEPENDENCIES.values()))
        if old.kind != "link" or path in kept or not is_dependency:
            log.warn(f"{name} is enabled without {path}, since something else has that name")
            return False
    tree.put(path, Item("link", target=target))
    return True


def _unlink(names: set[str], kept: set[str], tree: Tree) -> None:
    """Remove each link that has one of these names or leads to one, other than a mask."""
    doomed = [
        path
        for path, target in _links_under(UNITS, tree)
        if target != MASK and path not in kept and not names.isdisjoint(_known_as(path, tree))
    ]
    for path in doomed:
        tree.put(path, None)


def _links_under(folder: str, tree: Tree) -> Iterator[tuple[str, str]]:
    """Yield the path and target of each link in a folder of units and in its dependency folders."""
    entries = tree.names(folder)
    inner = [entry for entry in entries if entry.endswith(tuple(DEPENDENCIES.values()))]
    for entry in entries + [f"{f}/{name}" for f in inner for name in tree.names(f"{folder}/{f}")]:
        item = tree.get(path := tree.resolve(f"{folder}/{entry}"))
        if item and item.kind == "link":
            yield path, item.target


def _known_as(link: str, tree: Tree) -> set[str]:
    """Return the names of the units that a link stands for."""
    own = posixpath.basename(link)
    names = {own, Name.of(own).template}
    with suppress(Failure):  # A loop of links leads to no unit.
        names.add(posixpath.basename(tree.resolve(link, follow=True)))
    return names


def _enabled_by_preset(journal: Journal) -> set[str]:
    """Return the units that an earlier run enabled, going by the preset lines that it wrote."""
    return set(enabled_units.named_in(journal.recorded(PRESET, "line")))
