"""Reading a table whose values are loosely typed, and noticing the keys that nothing has read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import KeyPath, Table, dotted

Warn = Callable[[str], None]


class Report(NamedTuple):
    """What happens at a fault. A platform's network goes on without the part that has it."""

    warn: Warn
    is_strict: bool = False

    def fault(self, problem: str) -> None:
        if self.is_strict:
            raise Failure(problem)
        self.warn(f"{problem}; that part is left out")


def as_text(value: Any, depth: int = 0, is_password: bool = False) -> Any:
    """A copy in which each single value is text, as netplan reads it, or None if it is empty.

    YAML 1.1 takes a MAC address that has only digits for a number, so the spelling is what counts.
    """
    if depth > limits.NESTING:
        raise Failure(limits.TOO_DEEP)
    if isinstance(value, dict):
        spelling = getattr(value, "as_written", value.get)
        return {
            str(key): as_text(spelling(key), depth + 1, str(key).endswith("password"))
            for key in value
        }
    if isinstance(value, list):
        return [as_text(item, depth + 1) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else (str(value) if is_password else str(value).strip()) or None


class Fields:
    """A table from `as_text`. In its keys, - and _ count as the same."""

    def __init__(self, table: object, path: KeyPath, report: Report) -> None:
        self.path, self.report = path, report
        if not isinstance(table, dict):
            report.fault(f"{dotted(path)} must be a mapping")
            table = {}
        self._unread: Table = {
            key.replace("-", "_"): value for key, value in table.items() if value is not None
        }

    def text(self, *keys: str) -> str | None:
        """The value of the first of these keys that is given."""
        found = []
        for key in keys:
            if isinstance(value := self._unread.pop(key, None), str):
                found.append(value)
            elif value is not None:
                self.report.fault(f"{dotted((*self.path, key))} must be a single value")
        return next(iter(found), None)

    def required(self, *keys: str) -> str:
        if (value := self.text(*keys)) is None:
            raise Failure(f"{dotted(self.path)} needs {keys[0]}")
        return value

    def words(self, key: str) -> list[str]:
        """A list of words, or one text with spaces or commas between them."""
        given = self._unread.pop(key, [])
        items = [item for item in (given if isinstance(given, list) else [given]) if item]
        if len(texts := [item for item in items if isinstance(item, str)]) < len(items):
            self.report.fault(f"{dotted((*self.path, key))} must be a list of single values")
        return " ".join(texts).replace(",", " ").split()

    def table(self, key: str) -> "Fields":
        return Fields(self._unread.pop(key, {}), (*self.path, key), self.report)

    def tables(self, key: str) -> Iterator["Fields"]:
        if not isinstance(given := self._unread.pop(key, []), list):
            self.report.fault(f"{dotted((*self.path, key))} must be a list")
            given = []
        for number, item in enumerate(given):
            table = Fields(item, (*self.path, key, number), self.report)
            if isinstance(item, dict):
                yield table

    def starting_with(self, prefix: str) -> Table:
        keys = [key for key in self._unread if key.startswith(prefix)]
        return {key: self._unread.pop(key) for key in keys}

    @contextmanager
    def reading(self, *labels: str) -> Iterator[None]:
        """Let a Failure in the block cost only this table. Then warn of the keys it has not read.

        `labels` are the keys that only describe the table, and ask for nothing.
        """
        try:
            yield
        except Failure as failure:
            self.report.fault(str(failure))
            return
        for key in self._unread:
            if key not in labels:
                self.has_no_effect(key)

    def has_no_effect(self, key: str) -> None:
        self.report.warn(f"{dotted((*self.path, key))} is not supported, and has no effect")
