"""Finding every fault in the settings, with rules that each stop at the first that they see.

The key at fault is taken out, and the rest is tried again.
"""

import copy
from typing import Any

from ebc_core.schema.parsing import parse
from ebc_core.settings import by_name
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, dotted

MOST = 100  # Each costs a pass over the settings.


def find_all(settings: Table) -> tuple[list[InvalidSetting], Table]:
    """Return the faults, and what is left of the settings without them. That much is valid."""
    rest = _Remainder(by_name.without_withdrawn(settings))
    found: list[InvalidSetting] = []
    while len(found) < MOST:
        try:
            parse(rest.table)
        except InvalidSetting as fault:
            if not rest.explains(fault):
                found.append(rest.as_given(fault))
            if not (fault.paths and rest.remove(fault.paths[-1])):
                break
        else:
            return found, rest.table
    return found, {}


class _Remainder:
    """Paths start with "settings", as those of a fault do."""

    def __init__(self, settings: Table) -> None:
        self.table = copy.deepcopy(settings)
        self._incomplete: set[KeyPath] = set()  # The paths at or under which a key was taken out.
        self._places: dict[KeyPath, list[int]] = {}  # For a list, where each item was at first.

    def explains(self, fault: InvalidSetting) -> bool:
        """Tell whether a fault may only follow from a removal, as a missing required key would."""
        return any(self._original(path) in self._incomplete for path in fault.paths)

    def as_given(self, fault: InvalidSetting) -> InvalidSetting:
        message, paths = str(fault), list(map(self._original, fault.paths))
        for now, then in zip(fault.paths, paths, strict=True):
            message = message.replace(dotted(now), dotted(then))
        return InvalidSetting(message, *paths)

    def remove(self, path: KeyPath) -> bool:
        """Take out as much of the path as exists. False if that would be everything."""
        parent: Any = None
        value: Any = self.table
        length = 1
        while length < len(path) and _has(value, path[length]):
            parent, value, length = value, value[path[length]], length + 1
        if parent is None:
            return False
        original = self._original(path[:length])
        self._incomplete.update(original[:end] for end in range(1, length + 1))
        if isinstance(key := path[length - 1], int):
            del self._places.setdefault(original[:-1], list(range(len(parent))))[key]
        del parent[key]
        return True

    def _original(self, path: KeyPath) -> KeyPath:
        found: KeyPath = ()
        for key in path:
            places = self._places.get(found, ())
            found = (*found, places[key] if isinstance(key, int) and key < len(places) else key)
        return found


def _has(value: Any, key: str | int) -> bool:
    if isinstance(key, int):
        return isinstance(value, list) and key < len(value)
    return isinstance(value, dict) and key in value
