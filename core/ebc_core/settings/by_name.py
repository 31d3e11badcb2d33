"""Entries by name, which a later layer can add to or withdraw.

A list that is really a set may be written as a table by name, and `false` in place of an entry
withdraws it. The patterns here are keys under `provision`, in which * stands for any name.
"""

from collections.abc import Callable, Iterator
from typing import Any

from ebc_core.settings.index import ENTRIES, SETS
from ebc_core.settings.tree import Table

Key = tuple[str, ...]


def find(settings: Table, *patterns: str) -> Iterator[tuple[Key, Any]]:
    """The whole key and the value of each setting that matches a pattern."""
    for pattern in patterns:
        found: list[tuple[Key, Any]] = [((), settings)]
        for part in ("provision", *pattern.split(".")):
            found = [
                ((*key, name), table[name])
                for key, table in found
                if isinstance(table, dict)
                for name in (table if part == "*" else [part])
                if table.get(name) is not None
            ]
        yield from found


def is_set(key: Key) -> bool:
    patterns = (("provision", *pattern.split(".")) for pattern in SETS)
    return any(
        len(key) == len(parts) and all(p in ("*", k) for p, k in zip(parts, key, strict=True))
        for parts in patterns
    )


def as_table(items: list[Any]) -> Table:
    """A list as a set by name, in which each item is its own name."""
    return dict.fromkeys(map(str, items), True)


def members(key: Key, given: list[Any] | Table) -> list[Any]:
    """The items of a set, however it is written."""
    if isinstance(given, list):
        return given
    kept = ((name, value) for name, value in given.items() if value is not False)
    return [_member(key, name, value) for name, value in kept]


def _member(key: Key, name: str, value: Any) -> Any:
    if value is True:
        is_group_id = key[-1] == "groups" and name.isascii() and name.isdigit() and len(name) < 11
        return int(name) if is_group_id else name
    return f"{name}={value}" if key[-1] == "install" and isinstance(value, str) else value


def without_withdrawn(settings: Table) -> Table:
    def kept(_: Key, table: Table) -> Table:
        return {name: value for name, value in table.items() if value is not False}

    return _with_tables_changed(settings, (*ENTRIES, *SETS), kept)


def with_sets_as_lists(settings: Table) -> Table:
    return _with_tables_changed(settings, SETS, members)


def _with_tables_changed(
    settings: Table, patterns: tuple[str, ...], change: Callable[[Key, Table], Any]
) -> Table:
    """A copy in which `change` has replaced each table that matches. The rest is shared."""
    copy = dict(settings)
    copied: set[Key] = set()
    for pattern in patterns:
        for key, value in find(copy, pattern):
            if isinstance(value, dict):
                parent = copy
                for depth, name in enumerate(key[:-1], 1):
                    if key[:depth] not in copied:
                        copied.add(key[:depth])
                        parent[name] = dict(parent[name])
                    parent = parent[name]
                parent[key[-1]] = change(key, value)
    return copy
