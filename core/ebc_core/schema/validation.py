"""Validation, the same at boot and on a workstation."""

import itertools
from collections.abc import Iterator, Sequence

from ebc_core.runtime import log
from ebc_core.schema.host import host_warnings
from ebc_core.schema.parsing import check_new, parse
from ebc_core.schema.settings import Settings
from ebc_core.settings import by_name, index
from ebc_core.settings.merge import lost_additions, merge
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, dotted, lookup

OUR_TABLES = ("provision", "cluster", "platform")  # Bottlerocket's API gets none of these.
ACTED_ON = ("motd", "network", "kernel", "provision", "cluster")
_FLAT_MAPS = (("kernel", "sysctl"), ("kubernetes", "node-labels"), ("kubernetes", "node-taints"))


def validated(layers: Sequence[Layer]) -> Table:
    """Merge and validate the layers, and return the settings without what has been withdrawn."""
    merged = merged_with_warnings(layers)
    if any(key in merged for key in ACTED_ON):
        try:
            parsed = parse(merged)
        except InvalidSetting as invalid:
            at_fault = {name for path in invalid.paths for name in layers_that_set(path, layers)}
            names = ", ".join(layer.name for layer in layers if layer.name in at_fault)
            raise InvalidSetting(f"{names}: {invalid}", *invalid.paths) from None
        check_parsed(parsed)
    return merged


def merged_with_warnings(layers: Sequence[Layer]) -> Table:
    for layer in layers:
        for warning in warnings(layer.settings):
            log.warn(f"{layer.name}: {warning}")
    for number, warning in lost_additions(layer.settings for layer in layers):
        log.warn(f"{layers[number].name}: {warning}")
    for layer, warning in _idle_withdrawals(layers):
        log.warn(f"{layer.name}: {warning}")
    return by_name.without_withdrawn(merge(layer.settings for layer in layers))


def check_parsed(parsed: Settings) -> None:
    """Give the warnings and the refusals that are left once the settings fit the schema."""
    for warning in host_warnings(parsed.network, parsed.kernel):
        log.warn(warning)
    check_new(parsed)


def _idle_withdrawals(layers: Sequence[Layer]) -> Iterator[tuple[Layer, str]]:
    """Yield each `false` that withdraws nothing.

    A mistyped name would leave in place what it was meant to remove. The first layer is let off: in
    `check`, the layers that it is meant for may not be there.
    """
    names: set[tuple[str, ...]] = set()
    for layer in layers:
        for key, given in by_name.find(layer.settings, *index.ENTRIES, *index.SETS):
            table = by_name.as_table(given) if isinstance(given, list) else given
            for name, value in table.items() if isinstance(table, dict) else ():
                if value is False and (*key, name) not in names and layer is not layers[0]:
                    place = dotted(("settings", *key, name))
                    yield layer, f"{place} is false, but no earlier layer has that entry"
                names.add((*key, name))


def layers_that_set(path: KeyPath, layers: Sequence[Layer]) -> list[str]:
    """Return the layer whose value won or, for a table, every layer that adds to it."""
    keys = [str(key) for key in itertools.takewhile(lambda key: isinstance(key, str), path[1:])]
    names: list[str] = []
    for layer in reversed(layers):
        value = lookup(layer.settings, *keys)
        if isinstance(value, dict):
            names.append(layer.name)
        elif value is not None:
            return names or [layer.name]
    return names or layers_that_set(path[: len(keys)], layers)


def warnings(settings: Table) -> list[str]:
    """Warn of valid TOML that probably does not say what its author meant."""
    found = []
    for path in _FLAT_MAPS:
        table = lookup(settings, *path)
        for key, value in table.items() if isinstance(table, dict) else ():
            name = key
            while isinstance(value, dict) and value:
                part, value = next(iter(value.items()))
                name += f".{part}"
            if name != key:
                found.append(
                    f"{dotted(('settings', *path, key))} is a table; "
                    f"put quotes around a key that holds dots: {dotted([name])} = ..."
                )
    for kind in ("files", "directories"):
        table = lookup(settings, "provision", kind)
        for key, entry in table.items() if isinstance(table, dict) else ():
            if (mode := lookup(entry, "mode")) in (400, 440, 444, 500):
                place = dotted(("settings", "provision", kind, key, "mode"))
                found.append(f"{place} is decimal, and means {mode:04o}; did you mean 0o{mode}?")
    if "settings" in settings:
        found.append("settings.settings exists; under [settings], keys need no `settings.` prefix")
    return found
