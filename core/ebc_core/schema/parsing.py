"""From a table to typed settings, loading no more of the schema than the table needs."""

import msgspec

from ebc_core.schema.base import convert
from ebc_core.schema.provision import Provision, invalid, place, section
from ebc_core.schema.settings import Settings, Shared
from ebc_core.settings import by_name, index
from ebc_core.settings.tree import InvalidSetting, Table, dotted, lookup, suggestion

_PROVISION = ("settings", "provision")


def parse(settings: Table) -> Settings:
    """Return the settings as typed values, or raise InvalidSetting."""
    settings = by_name.without_withdrawn(settings)
    try:
        return _parse(by_name.with_sets_as_lists(settings))
    except InvalidSetting as invalid:
        raise _with_names_for_places(invalid, settings) from None


def _with_names_for_places(invalid: InvalidSetting, settings: Table) -> InvalidSetting:
    """Return the error with each item of a set named as its author knows it, and not by number."""
    message, paths = str(invalid), []
    for path in invalid.paths:
        given = lookup(settings, *map(str, path[1:-1]))
        if isinstance(place := path[-1], int) and isinstance(given, dict):
            named = (*path[:-1], list(given)[place])
            message, path = message.replace(dotted(path), dotted(named)), named
        paths.append(path)
    return InvalidSetting(message, *paths)


def _parse(settings: Table) -> Settings:
    if "platform" in settings and "{platform." in repr(settings):
        from ebc_core.settings import source_facts  # It loads the URL parser, which is slow.

        settings = source_facts.in_settings(settings)
    shared, cluster = convert(settings, Shared, ("settings",)), None
    provision = _provision(convert(settings.get("provision", {}), Table, _PROVISION))
    if settings.get("cluster") is not None:
        cluster = convert(settings["cluster"], section("cluster").Cluster, ("settings", "cluster"))
    _call("check", provision)
    return Settings(**msgspec.structs.asdict(shared), provision=provision, cluster=cluster)


def _provision(table: Table) -> Provision:
    by_section: dict[str, Table] = {}
    for key, value in table.items():
        if key not in index.SECTION_OF:
            message = f"{place(key)} is unknown; {suggestion(key, index.SECTION_OF)}"
            raise invalid(message, (key,))
        by_section.setdefault(index.SECTION_OF[key], {})[key] = value
    given: Table = {}
    for name, own in by_section.items():
        keys = convert(own, section(name).Keys, _PROVISION)
        given |= {field: getattr(keys, field) for field in (k.replace("-", "_") for k in own)}
    return Provision(**given)


def check_new(settings: Settings) -> None:
    """Apply the rules that only new settings must meet, so that stored ones still open."""
    _call("check_new", settings.provision)


def _call(function: str, provision: Provision) -> None:
    for module in map(section, provision.sections()):
        if hasattr(module, function):
            getattr(module, function)(provision)
