"""Reading the access that the gather has saved. Nobody has validated it, so faults are left out."""

import itertools

from ebc_core.logins.sudoers import first_bad_line
from ebc_core.runtime import log
from ebc_core.schema.parsing import check_new, parse
from ebc_core.schema.settings import Settings
from ebc_core.sections.network import parse as parse_network
from ebc_core.settings.by_name import without_withdrawn
from ebc_core.settings.merge import merge
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, lookup
from ebc_core.state.safe_mode import SavedAccess


def layers(access: SavedAccess, with_user_data: bool = True) -> list[Table]:
    return [
        of_user_data(layer) if name in access.user_data else layer
        for name, layer in access.layers.items()
        if with_user_data or name not in access.user_data
    ]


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


def of_user_data(layer: Table) -> Table:
    """Return a layer of user data without what would be harmful to apply in part."""
    layer = merge([layer])
    provision = layer.get("provision", {})
    try:
        parse(
            {
                "provision": {
                    "default-user": {"name": lookup(provision, "default-user", "name") or "a"}
                }
            }
        )
    except InvalidSetting:  # Its keys would go to the user of the usual name.
        del provision["default-user"]
    for name, file in list(entries(provision, "files")):
        text = lookup(file, "contents")
        if "sudoers" in name and not (isinstance(text, str) and not first_bad_line(text)):
            del provision["files"][name]  # It could take sudo from everyone.
    while "network" in provision:
        try:
            parse_network(without_withdrawn(layer)["provision"]["network"])
            break
        except InvalidSetting as fault:
            path = fault.paths[-1] if fault.paths else ()
            if not ({"nameservers", "mtu"}.intersection(path) and _remove(layer, path)):
                break  # It may be valid over another layer. If not, it is passed over whole.
            log.warn(f"safe mode goes without a setting: {fault}")
    return layer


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
