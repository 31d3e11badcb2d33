"""Layering settings: tables merge key by key, the rest is replaced whole, null is skipped.

A `false` that withdraws an entry stays in the result, so that it can still act on a layer below.
"""

from collections.abc import Iterable, Iterator

from ebc_core.runtime import report
from ebc_core.settings import by_name, index
from ebc_core.settings.setting_files import entries, written_by
from ebc_core.settings.tree import Table, clean_path, dotted, lookup, nested

PATH_TABLES = ("directories", "files", "links")
_Key = tuple[str, ...]


def merge(layers: Iterable[Table], keep_rivals: bool = False) -> Table:
    """Later layers win. No layer is changed.

    With `keep_rivals`, a setting and an entry for the same file both stay, as in release 0.1.0.
    """
    merged: Table = {}
    writers = _Writers(merged)
    for layer in layers:
        if not keep_rivals:
            writers.drop_rivals(layer)
        _add_layer(merged, layer)
    return merged


def lost_additions(layers: Iterable[Table]) -> Iterator[tuple[int, str]]:
    """Where a layer, by its number, drops what its author may expect to stay.

    That is the items of a list that it replaces, and a rival for the same file.
    """
    layers = list(layers)
    yield from _beaten_rivals(layers)
    earlier: dict[_Key, Table] = {}
    for number, layer in enumerate(layers):
        for key, given in by_name.find(layer, *index.SETS, "files.*.append"):
            if isinstance(given, dict):
                earlier.setdefault(key, {}).update(given)
            elif isinstance(given, list):
                before = map(str, by_name.members(key, earlier.get(key, {})))
                earlier[key] = by_name.as_table(given)
                if lost := [item for item in before if item not in earlier[key]]:
                    yield number, _describe_loss(key, lost)


def _describe_loss(key: _Key, lost: list[str]) -> str:
    start = f"{dotted(('settings', *key))} replaces an earlier list, and so drops"
    # These items are long, and may be secret, as any URL may.
    if key[-1] in ("append", "trusted") or any("://" in item for item in lost):
        names = report.count(len(lost), "item")
    else:  # The last word of an SSH key is its comment, or else the end of the key.
        names = ", ".join((item.split() or [""])[-1][-40:] for item in lost[:5])
        names += f" and {len(lost) - 5} more" if len(lost) > 5 else ""
    fix = "repeat it" if key[-1] == "append" else "write a table by name, which adds to it"
    return f"{start} {names}; to keep that, {fix}"


def _beaten_rivals(layers: list[Table]) -> Iterator[tuple[int, str]]:
    merged: Table = {}
    writers = _Writers(merged)
    has_entries = any(lookup(layer, "provision", kind) for layer in layers for kind in PATH_TABLES)
    for number, layer in enumerate(layers if has_entries and len(layers) > 1 else ()):
        for beaten, winner in writers.drop_rivals(layer).items():
            later, earlier = (dotted(("settings", *key)) for key in (winner, beaten))
            yield number, f"{later} replaces the earlier {earlier}, which writes the same file"
        _add_layer(merged, layer)


def _add_layer(base: Table, layer: Table) -> None:
    _displace(base, layer)
    for key, given in by_name.find(layer, *index.SETS):
        if isinstance(given, dict) and isinstance(items := lookup(base, *key), list):
            lookup(base, *key[:-1])[key[-1]] = by_name.as_table(items)
    _overlay(base, layer)


class _Writers:
    """The keys of `base` that write each file, so that a new layer costs only its own size."""

    def __init__(self, base: Table) -> None:
        self._base = base
        self._latest: Table = {}  # It is indexed only if another layer follows.
        # By path. A later layer may have withdrawn or changed a key since it was noted here.
        self._entries: dict[str, list[_Key]] = {}
        self._settings: dict[str, list[_Key]] = {}

    def drop_rivals(self, layer: Table) -> dict[_Key, _Key]:
        """Drop each key of `base` for a file that the next layer gives in the other way.

        Returns those keys, each with the key that wins.
        """
        for key, _ in _path_entries(self._latest):
            self._entries.setdefault(clean_path(key[-1]), []).append(key)
        for path, key in written_by(self._latest):
            self._settings.setdefault(path, []).append(key)
        self._latest = layer
        beaten = {
            key: winner
            for path, winner in (written_by(layer) if self._entries else ())
            for key in self._entries.pop(path, ())
            if lookup(self._base, *key) not in (None, False)
        }
        for winner, entry in _path_entries(layer) if self._settings else ():
            # A file entry without contents only adjusts or appends to what the setting writes.
            if winner[1] != "files" or lookup(entry, "contents") is not None:
                keys = self._settings.pop(clean_path(winner[-1]), ())
                beaten |= dict.fromkeys(filter(self._still_writes, keys), winner)
        for key in beaten:
            _drop_with_empty_parents(self._base, key)
        return beaten

    def _still_writes(self, key: _Key) -> bool:
        return any(written_by(nested(key, lookup(self._base, *key))))


def _path_entries(settings: Table) -> Iterator[tuple[_Key, object]]:
    for kind in PATH_TABLES:
        for path, entry in entries(settings, "provision", kind):
            if entry is not False:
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
    """Remove from `base` what `layer` replaces whole.

    A path is one kind of thing, and a new source inherits no hash, compression or headers.
    """
    for kind in PATH_TABLES:
        for path, entry in entries(layer, "provision", kind):
            for other in PATH_TABLES:
                if other != kind and entry is not False:
                    _drop(base, "provision", other, path)
            if lookup(entry, "contents", "source") is not None:
                _drop(base, "provision", kind, path, "contents")
    for name, entry in entries(layer, "provision", "commands"):
        if any(lookup(entry, kind) is not None for kind in ("run", "script", "install")):
            for field in ("run", "script", "install", "arguments"):
                _drop(base, "provision", "commands", name, field)


def _drop_with_empty_parents(table: Table, key: _Key) -> None:
    _drop(table, *key)
    while (key := key[:-1]) and lookup(table, *key) == {}:
        _drop(table, *key)


def _drop(table: Table, *path: str) -> None:
    if isinstance(parent := lookup(table, *path[:-1]), dict):
        parent.pop(path[-1], None)
