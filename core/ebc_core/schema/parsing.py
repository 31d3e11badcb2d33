"""From a table to typed settings, loading no more of the schema than the table needs."""

from typing import TypeVar

import msgspec

from ebc_core.schema.settings import Settings
from ebc_core.sections import provision_checks
from ebc_core.settings import by_name
from ebc_core.settings.tree import InvalidSetting, Table, dotted, lookup

_Schema = TypeVar("_Schema", bound=Settings)


def parse(settings: Table) -> Settings:
    """Valid settings, or an InvalidSetting."""
    settings = by_name.without_withdrawn(settings)
    try:
        return _parse(by_name.with_sets_as_lists(settings))
    except InvalidSetting as invalid:
        raise _with_names_for_places(invalid, settings) from None


def _with_names_for_places(invalid: InvalidSetting, settings: Table) -> InvalidSetting:
    """The schema saw a set as a list, but its author knows each item by name."""
    message, paths = str(invalid), []
    for path in invalid.paths:
        given = lookup(settings, *map(str, path[1:-1]))
        if isinstance(place := path[-1], int) and isinstance(given, dict):
            named = (*path[:-1], list(given)[place])
            message, path = message.replace(dotted(path), dotted(named)), named
        paths.append(path)
    return InvalidSetting(message, *paths)


def _parse(settings: Table) -> Settings:
    """There are three sizes of schema. A larger one is loaded only if the smaller does not fit."""
    if "cluster" not in settings:
        if small := _converted(settings, Settings):
            provision_checks.check(small.provision)
            return small
        from ebc_core.sections import with_commands

        if middle := _converted(settings, with_commands.Settings):
            with_commands.check(middle.provision)
            return middle
    from ebc_core.schema import full

    return full.parse(settings)


def _converted(settings: Table, schema: type[_Schema]) -> _Schema | None:
    try:
        return msgspec.convert(settings, schema)
    except msgspec.ValidationError:
        return None
