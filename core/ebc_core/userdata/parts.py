"""Which document gave which settings, and on which line."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ebc_core.settings.tree import KeyPath, Table


class Part(NamedTuple):
    """The settings of one document: a whole file, a MIME part, or what a reference led to."""

    name: str
    settings: Table
    # For a path that starts with "settings". Lines count from the start of the document.
    line_of: Callable[[KeyPath], int | None] = lambda _: None


def split(settings: Table, names: Mapping[KeyPath, str], default: str) -> dict[str, Table]:
    """Settings that several documents gave together, by document.

    `names` has the document for some paths that start with "settings", and all that is under them.
    """
    if len(known := set(names.values())) < 2:
        return {next(iter(known), default): settings}
    found: dict[str, Table] = {}
    above = {path[:end] for path in names for end in range(len(path))}
    waiting: list[tuple[tuple[str, ...], Table, str]] = [(("settings",), settings, default)]
    while waiting:
        path, table, around = waiting.pop()
        for key, value in table.items():
            name = names.get((*path, key), around)
            if isinstance(value, dict) and value and (*path, key) in above:
                waiting.append(((*path, key), value, name))
                continue
            own = found.setdefault(name, {})
            for each in path[1:]:
                own = own.setdefault(each, {})
            own[key] = value
    return found
