"""Reading the access that the gather has saved. Nobody has validated it, so faults are left out."""

import itertools

from ebc_core.runtime import log
from ebc_core.schema.parsing import check_new, parse
from ebc_core.schema.settings import Settings
from ebc_core.settings.by_name import without_withdrawn
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, lookup


def usable(layers: list[Table]) -> Settings:
    """A fault costs as little as it can: its own key, or else the nearest table above that."""
    table = without_withdrawn(merge(layers))
    table.get("provision", {}).pop("network", None)  # It is applied layer by layer.
    while True:
        try:
            settings = parse(table)
            check_new(settings)
            return settings
        except InvalidSetting as fault:
            log.warn(f"safe mode goes without a setting: {fault}")
            if not _remove(table, fault.paths[-1] if fault.paths else ()):
                return Settings()


def _remove(table: Table, path: KeyPath) -> bool:
    """Of a list, only the item at fault is removed."""
    keys = [str(key) for key in itertools.takewhile(lambda key: isinstance(key, str), path[1:])]
    items, rest = lookup(table, *keys), path[1 + len(keys) :]
    if rest and isinstance(items, list) and int(rest[0]) < len(items):
        lookup(table, *keys[:-1])[keys[-1]] = [x for n, x in enumerate(items) if n != rest[0]]
        return True
    while keys:
        parent = lookup(table, *keys[:-1])
        if isinstance(parent, dict) and keys[-1] in parent:
            del parent[keys[-1]]
            return True
        keys.pop()
    return False
