"""Validation, the same at boot and on a workstation."""

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from ebc_core.runtime import log
from ebc_core.settings import by_name
from ebc_core.settings.merge import lost_additions, merge
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, dotted, lookup, quote

if TYPE_CHECKING:  # The schema is slow to load, and some settings do not need it.
    from ebc_core.schema.settings import Settings

OUR_TABLES = ("provision", "cluster", "platform")  # Bottlerocket's API gets none of these.
ACTED_ON = ("motd", "network", "kernel", "provision", "cluster")
_FLAT_MAPS = (("kernel", "sysctl"), ("kubernetes", "node-labels"), ("kubernetes", "node-taints"))


def validated(layers: Sequence[Layer]) -> Table:
    """The merged settings, without what has been withdrawn, once they are known to be usable."""
    merged = merged_with_warnings(layers)
    if any(key in merged for key in ACTED_ON):
        from ebc_core.schema.parsing import parse

        try:
            parsed = parse(merged)
        except InvalidSetting as invalid:
            at_fault = {name for path in invalid.paths for name in layers_that_set(path, layers)}
            names = ", ".join(layer.name for layer in layers if layer.name in at_fault)
            raise InvalidSetting(f"{names}: {invalid}", *invalid.paths) from None
        check_parsed(merged, parsed)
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


def check_parsed(merged: Table, parsed: "Settings") -> None:
    """What is left to warn of or refuse, once the settings fit the schema."""
    from ebc_core.schema.host import host_warnings
    from ebc_core.sections.provision_checks import check_passwords

    for warning in host_warnings(parsed.network, parsed.kernel):
        log.warn(warning)
    check_passwords(parsed.provision)
    refuse_weak_keys(parsed)
    _check_unsupported(lookup(merged, "provision", "cloud-config") or {})


def refuse_weak_keys(parsed: "Settings") -> None:
    """Refuse a short id for a key of apt. Only the larger schemas have packages."""
    if packages := getattr(parsed.provision, "packages", None):
        from ebc_core.sections.commands import refuse_short_key_ids

        refuse_short_key_ids(packages)


def _idle_withdrawals(layers: Sequence[Layer]) -> Iterator[tuple[Layer, str]]:
    """A mistyped name would leave in place the key or the account that it was meant to remove.

    The first layer is let off: in `check`, the layers that it is meant for may not be there.
    """
    names: set[tuple[str, ...]] = set()
    for layer in layers:
        for key, given in by_name.find(layer.settings, *by_name.ENTRY_TABLES, *by_name.SETS):
            table = by_name.as_table(given) if isinstance(given, list) else given
            for name, value in table.items() if isinstance(table, dict) else ():
                if value is False and (*key, name) not in names and layer is not layers[0]:
                    place = dotted(("settings", *key, name))
                    yield layer, f"{place} is false, but no earlier layer has that entry"
                names.add((*key, name))


def _check_unsupported(cloud_config: Table) -> None:
    """Refuse the keys of a cloud-config that we cannot act on, unless a layer says to skip them."""
    skipped, refused = cloud_config.get("skip-keys", ()), {}
    for key, place in cloud_config.get("unsupported", {}).items():
        if key in skipped or "*" in skipped:
            log.info(f"{place}: skipping {key}, as skip-keys says")
        else:
            refused[key] = f"{place}: {key} is not supported"
    if refused:
        names = ", ".join(map(quote, [*skipped, *refused]))
        raise InvalidSetting(
            f"{'; '.join(refused.values())}; to go on regardless, set "
            f"settings.provision.cloud-config.skip-keys = [{names}] in any layer, which a "
            f"cloud-config spells early_boot_config: {{skip_keys: [{names}]}}",
            ("settings", "provision", "cloud-config", "unsupported"),
        )


def layers_that_set(path: KeyPath, layers: Sequence[Layer]) -> list[str]:
    """The layer whose value won or, for a table, every layer that adds to it."""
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
    """Valid TOML that probably does not say what its author meant."""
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
