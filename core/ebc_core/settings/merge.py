"""Layering settings: tables merge key by key, the rest is replaced whole, null is skipped."""

from collections.abc import Iterable, Iterator

from ebc_core.settings.tree import Table, dotted, lookup

PATH_TABLES = ("directories", "files", "links")


def merge(layers: Iterable[Table]) -> Table:
    """Later layers win. No layer is changed."""
    merged: Table = {}
    for layer in layers:
        _displace(merged, layer)
        _overlay(merged, layer)
    return merged


def lost_additions(layers: Iterable[Table]) -> Iterator[tuple[int, str]]:
    """Where a layer, by its number, drops keys or appends. Ignition would have kept both."""
    earlier: dict[tuple[str, str, str], set[str]] = {}
    for number, layer in enumerate(layers):
        for table, field in (("users", "ssh-authorized-keys"), ("files", "append")):
            entries = lookup(layer, "provision", table)
            for name, entry in entries.items() if isinstance(entries, dict) else ():
                if isinstance(items := lookup(entry, field), list):
                    key, kept = (table, name, field), set(map(str, items))
                    if earlier.get(key, set()) - kept:
                        place = dotted(("settings", "provision", *key))
                        yield number, f"{place} replaces an earlier list; to keep that, repeat it"
                    earlier[key] = kept


def _overlay(base: Table, layer: Table) -> None:
    for key, value in layer.items():
        if isinstance(value, dict):
            if not isinstance(base.get(key), dict):
                base[key] = {}
            _overlay(base[key], value)
        elif value is not None:
            base[key] = value


def _displace(base: Table, layer: Table) -> None:
    """A path is one kind of thing, and a new source inherits no hash, compression or headers."""
    for kind in PATH_TABLES:
        entries = lookup(layer, "provision", kind)
        for path, entry in entries.items() if isinstance(entries, dict) else ():
            for other in PATH_TABLES:
                if other != kind and entry is not None:
                    _drop(base, "provision", other, path)
            if lookup(entry, "contents", "source") is not None:
                _drop(base, "provision", kind, path, "contents")


def _drop(table: Table, *path: str) -> None:
    if isinstance(parent := lookup(table, *path[:-1]), dict):
        parent.pop(path[-1], None)
