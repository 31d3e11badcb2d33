"""The entries that a platform's vendor data gave, and going on without those that fail.

An entry is a key such as provision.files.PATH, provision.timezone or motd.
"""

import copy
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ebc_core.runtime import log
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.parsing import parse
from ebc_core.settings.merge import merge
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import InvalidSetting, Table, dotted, lookup

Key = tuple[str, ...]
# The key of each entry that vendor data has changed, with its value before that, or None.
Changes = Sequence[tuple[Sequence[str], Any]]
_Result = TypeVar("_Result")

ENTRY_DEPTH = 3  # A fault costs its whole entry: a file must not lose only its hash.
_MOST_ATTEMPTS = 20  # After these, all the remaining entries are left out at once.


class Choice(NamedTuple):
    """The merged settings with vendor data, and without any."""

    whole: Table
    owners: Table

    @classmethod
    def of(cls, layers: Collection[tuple[Table, Changes]]) -> "Choice | None":
        """Return the vendor's entries, or None if no layer has vendor data."""
        if not any(changed for _, changed in layers):
            return None
        return cls(merge(each for each, _ in layers), merge(_undone(*each) for each in layers))

    def is_the_vendors(self, key: Key) -> bool:
        return lookup(self.whole, *key) is not None and lookup(self.owners, *key) is None

    def attempt(
        self,
        work: Callable[[Table], _Result],
        error: Failure | OSError,
        matters: Callable[[Key], bool] = lambda _: True,
    ) -> _Result:
        """Repeat work that has failed, each time without the vendor's entries that the error names.

        If it names none, all that matter to this work are left out. An error that is still there
        then is the owner's, and is raised.
        """
        left = {key: old for key, old in changes(self.whole, self.owners) if matters(key)}
        settings, warnings, deadline = self.whole, list[str](), Deadline()
        while left:
            reason = describe_error(error)
            keys = [key for key in left if _is_named(key, reason)]
            if not keys or len(warnings) >= _MOST_ATTEMPTS or not deadline.remaining():
                keys = list(left)
            names = ", ".join(dotted(("settings", *key)) for key in keys[:10])
            more = f" and {len(keys) - 10} more" if keys[10:] else ""
            warnings.append(f"skipping {names}{more} of the vendor data: {reason}")
            settings = _undone(settings, [(key, left.pop(key)) for key in keys])
            try:
                result = work(settings)
            except (Failure, OSError) as next_error:
                error = next_error
            else:
                for warning in warnings:
                    log.advise(warning)
                return result
        raise error


def without_conflicts(layers: list[Layer]) -> list[Layer]:
    """Return the layers without the vendor's entries that are invalid beside another layer."""

    def valid(settings: Table) -> Table:
        parse(settings)
        return settings

    if not (choice := Choice.of([(layer.settings, layer.vendor) for layer in layers])):
        return layers
    try:
        valid(choice.whole)
        return layers
    except InvalidSetting as fault:
        try:
            dropped = dict(changes(choice.whole, choice.attempt(valid, fault)))
        except InvalidSetting:
            return layers  # The fault is the owner's, and validation will name its layer.
    return [
        layer._replace(
            settings=_undone(layer.settings, [c for c in layer.vendor if tuple(c[0]) in dropped]),
            vendor=[c for c in layer.vendor if tuple(c[0]) not in dropped],
        )
        for layer in layers
    ]


def changes(whole: Table, owners: Table, above: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield the key of each entry that differs, with its value in `owners`."""
    for name in whole | owners:
        key, new, old = (*above, name), whole.get(name), owners.get(name)
        if new == old:
            continue
        is_table = new and isinstance(new, dict) and isinstance(old, dict | None)
        if is_table and len(key) < ENTRY_DEPTH:
            yield from changes(whole[name], old or {}, key)
        else:
            yield key, old


def _undone(settings: Table, changed: Changes) -> Table:
    result = copy.deepcopy(settings) if changed else settings
    for key, old in changed:
        _put(result, key, old)
    return result


def _put(table: Table, key: Sequence[str], value: Any) -> None:
    """Set a key, or with None remove it and the tables that held nothing else."""
    name = key[0]
    if key[1:]:
        inner = table[name] if isinstance(table.get(name), dict) else {}
        _put(inner, key[1:], value)
        value = inner or None
    if value is None:
        table.pop(name, None)
    else:
        table[name] = value


def _is_named(key: Key, reason: str) -> bool:
    """Tell whether an error is about this key.

    Most errors name the setting. Those of the file system name only the path.
    """
    names = [dotted(("settings", *key)), *(name for name in key[-1:] if name.startswith("/"))]
    return any(
        name in reason and re.search(rf"(?<![\w/]){re.escape(name)}(?![\w/-])", reason)
        for name in names
    )
