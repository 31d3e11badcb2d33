"""netplan's version 2. The keys are ours already, but netplan reads each value as text."""

import functools
import re
from typing import Any

from msgspec import inspect

from ebc_core.sections.network_model import NetworkConfig
from ebc_core.settings.network_layers import KINDS
from ebc_core.settings.tree import Table, dotted
from ebc_core.userdata.formats.network.fields import Warn

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "n", "0"), False)
_OTHER_SPELLINGS = {
    "aging-time": "ageing-time",
    "all-slaves-active": "all-members-active",
    "gratuitious-arp": "gratuitous-arp",
    "packets-per-slave": "packets-per-member",
}


def translate(given: Table, warn: Warn) -> Table:
    """`given` has text for values. What fits no type is kept, for the validation to name."""
    network = {key: value for key, value in given.items() if key != "version"}
    for kind in KINDS:
        if isinstance(entries := network.get(kind), dict):
            # netplan takes a renderer for a kind of link, or for one link. A node of ours has one.
            for table in (entries, *entries.values()):
                if isinstance(table, dict) and isinstance(table.get("renderer"), str):
                    network.setdefault("renderer", table.pop("renderer"))
            network[kind] = {key: {} if each is None else each for key, each in entries.items()}
            for key, entry in entries.items():
                _drop_address_options(entry, dotted((kind, key, "addresses")), warn)
    typed: Table = _typed(network, _schema())
    return typed


def _drop_address_options(entry: Any, where: str, warn: Warn) -> None:
    """Keep an address that netplan's longer form gives with a label or a lifetime."""
    addresses = entry.get("addresses") if isinstance(entry, dict) else None
    for number, item in enumerate(addresses if isinstance(addresses, list) else ()):
        if isinstance(item, dict) and len(item) == 1 and "/" in (address := next(iter(item))):
            if item[address] not in (None, {}, {"lifetime": "forever"}):
                warn(f"{where}[{number}]: the options of an address have no effect")
            entry["addresses"][number] = address


@functools.cache
def _schema() -> inspect.Type:
    return inspect.type_info(NetworkConfig)


def _typed(value: Any, kind: inspect.Type | None) -> Any:
    for option in _options(kind):
        if isinstance(option, inspect.StructType) and isinstance(value, dict):
            kinds = {field.encode_name: field.type for field in option.fields}
            pairs = ((_OTHER_SPELLINGS.get(key) or key, item) for key, item in value.items())
            return {key: _typed(item, kinds.get(key)) for key, item in pairs if item is not None}
        if isinstance(option, inspect.DictType) and isinstance(value, dict):
            return {key: _typed(item, option.value_type) for key, item in value.items()}
        if isinstance(option, inspect.ListType) and isinstance(value, list | str):
            items = value if isinstance(value, list) else [value]
            return [_typed(item, option.item_type) for item in items if item is not None]
        if isinstance(option, inspect.BoolType) and str(value).lower() in _BOOLEANS:
            return _BOOLEANS[str(value).lower()]
        if isinstance(option, inspect.IntType) and re.fullmatch(r"[0-9]{1,18}", str(value)):
            return int(value)
    return value


def _options(kind: inspect.Type | None) -> list[inspect.Type | None]:
    if isinstance(kind, inspect.Metadata):
        return _options(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [option for each in kind.types for option in _options(each)]
    return [kind]
