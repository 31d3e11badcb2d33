"""Layering settings: tables merge key by key, the rest is replaced whole, null is skipped."""

from collections.abc import Iterable, Iterator

from ebc_core.settings.setting_files import entries, written_by
from ebc_core.settings.tree import Table, clean_path, dotted, lookup

PATH_TABLES = ("directories", "files", "links")
_Key = tuple[str, ...]


def merge(layers: Iterable[Table], keep_rivals: bool = False) -> Table:
    """Later layers win. No layer is changed.

    With `keep_rivals`, a setting and an entry for the same file both stay, as in release 0.1.0.
    """
    merged: Table = {}
    for layer in layers:
        _add_layer(merged, layer, keep_rivals)
    return merged


def lost_additions(layers: Iterable[Table]) -> Iterator[tuple[int, str]]:
    """Where a layer, by its number, drops what its author may expect to stay.

    That is keys and appends, which Ignition would have kept, and a rival for the same file.
    """
    layers = list(layers)
    yield from _beaten_rivals(layers)
    earlier: dict[tuple[str, str, str], set[str]] = {}
    for number, layer in enumerate(layers):
        for table, field in (("users", "ssh-authorized-keys"), ("files", "append")):
            for name, entry in entries(layer, "provision", table):
                if isinstance(items := lookup(entry, field), list):
                    key, kept = (table, name, field), set(map(str, items))
                    if earlier.get(key, set()) - kept:
                        place = dotted(("settings", "provision", *key))
                        yield number, f"{place} replaces an earlier list; to keep that, repeat it"
                    earlier[key] = kept


def _beaten_rivals(layers: list[Table]) -> Iterator[tuple[int, str]]:
    merged: Table = {}
    has_entries = any(lookup(layer, "provision", kind) for layer in layers for kind in PATH_TABLES)
    for number, layer in enumerate(layers if has_entries and len(layers) > 1 else ()):
        for beaten, winner in _rivals(merged, layer):
            later, earlier = (dotted(("settings", *key)) for key in (winner, beaten))
            yield number, f"{later} replaces the earlier {earlier}, which writes the same file"
        _add_layer(merged, layer)


def _add_layer(base: Table, layer: Table, keep_rivals: bool = False) -> None:
    if not keep_rivals:
        for beaten, _ in _rivals(base, layer):
            _drop_with_empty_parents(base, beaten)
    _displace(base, layer)
    _overlay(base, layer)


def _rivals(base: Table, layer: Table) -> list[tuple[_Key, _Key]]:
    """Each key of `base` for a file that `layer` gives in the other way, with the key that wins."""
    if not base:
        return []
    earlier = {clean_path(key[-1]): key for key, _ in _path_entries(base)}
    later = {
        clean_path(key[-1]): key
        for key, entry in _path_entries(layer)
        # A file entry without contents only adjusts or appends to what the setting writes.
        if key[1] != "files" or lookup(entry, "contents") is not None
    }
    beaten = {earlier[path]: key for path, key in written_by(layer) if path in earlier}
    beaten |= {key: later[path] for path, key in written_by(base) if path in later}
    return list(beaten.items())


def _path_entries(settings: Table) -> Iterator[tuple[_Key, object]]:
    for kind in PATH_TABLES:
        for path, entry in entries(settings, "provision", kind):
            yield ("provision", kind, path), entry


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
        for path, entry in entries(layer, "provision", kind):
            for other in PATH_TABLES:
                if other != kind:
                    _drop(base, "provision", other, path)
            if lookup(entry, "contents", "source") is not None:
                _drop(base, "provision", kind, path, "contents")
    for name, entry in entries(layer, "provision", "commands"):
        if lookup(entry, "run") is not None or lookup(entry, "script") is not None:
            _drop(base, "provision", "commands", name, "run")
            _drop(base, "provision", "commands", name, "script")


def _drop_with_empty_parents(table: Table, key: _Key) -> None:
    _drop(table, *key)
    while (key := key[:-1]) and lookup(table, *key) == {}:
        _drop(table, *key)


def _drop(table: Table, *path: str) -> None:
    if isinstance(parent := lookup(table, *path[:-1]), dict):
        parent.pop(path[-1], None)
