"""Reading a table whose values are loosely typed, and noticing the keys that nothing has read."""

from collections.abc import Callable, Iterator
from typing import Any

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import KeyPath, Table, dotted

Warn = Callable[[str], None]


def as_text(value: Any, depth: int = 0) -> Any:
    """A copy in which each single value is text, as netplan reads it, or None if it is empty.

    YAML 1.1 takes a MAC address that has only digits for a number, so the spelling is what counts.
    """
    if depth > limits.NESTING:
        raise Failure(limits.TOO_DEEP)
    if isinstance(value, dict):
        spelling = getattr(value, "as_written", value.get)
        return {str(key): as_text(spelling(key), depth + 1) for key in value}
    if isinstance(value, list):
        return [as_text(item, depth + 1) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value).strip() or None


class Fields:
    """A table from `as_text`. In its keys, - and _ count as the same."""

    def __init__(self, table: object, path: KeyPath) -> None:
        if not isinstance(table, dict):
            raise Failure(f"{dotted(path)} must be a mapping")
        self.path = path
        self._unread: Table = {
            key.replace("-", "_"): value for key, value in table.items() if value is not None
        }

    def text(self, *keys: str) -> str | None:
        """The value of the first of these keys that is given."""
        found = {key: self._unread.pop(key) for key in keys if key in self._unread}
        for key, value in found.items():
            if not isinstance(value, str):
                raise Failure(f"{dotted((*self.path, key))} must be a single value")
        return next(iter(found.values()), None)

    def required(self, *keys: str) -> str:
        if (value := self.text(*keys)) is None:
            raise Failure(f"{dotted(self.path)} needs {keys[0]}")
        return value

    def words(self, key: str) -> list[str]:
        """A list of words, or one text with spaces or commas between them."""
        given = self._unread.pop(key, [])
        items = [item for item in (given if isinstance(given, list) else [given]) if item]
        if not all(isinstance(item, str) for item in items):
            raise Failure(f"{dotted((*self.path, key))} must be a list of single values")
        return " ".join(items).replace(",", " ").split()

    def table(self, key: str) -> "Fields":
        return Fields(self._unread.pop(key, {}), (*self.path, key))

    def tables(self, key: str) -> Iterator["Fields"]:
        if not isinstance(given := self._unread.pop(key, []), list):
            raise Failure(f"{dotted((*self.path, key))} must be a list")
        return (Fields(item, (*self.path, key, number)) for number, item in enumerate(given))

    def rest(self) -> Table:
        rest, self._unread = self._unread, {}
        return rest

    def warn_of_the_rest(self, warn: Warn, *harmless: str) -> None:
        for key in self.rest():
            if key not in harmless:
                warn(f"{dotted((*self.path, key))} is not supported, and has no effect")
