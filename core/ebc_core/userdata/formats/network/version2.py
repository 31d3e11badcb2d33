"""netplan's version 2. The keys are ours already, but netplan reads each value as text."""

import re
from typing import Any

from ebc_core.sections.network_model import NetworkConfig
from ebc_core.settings.network_layers import KINDS
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.network import shapes

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "y", "1"), True)
_BOOLEANS |= dict.fromkeys(("false", "no", "off", "n", "0"), False)
_OTHER_SPELLINGS = {
    "aging-time": "ageing-time",
    "all-slaves-active": "all-members-active",
    "gratuitious-arp": "gratuitous-arp",
    "packets-per-slave": "packets-per-member",
}


def translate(given: Table) -> Table:
    """Translate version 2 into our settings.

    `given` has text for values. What fits no type is kept, for the validation to name.
    """
    network = {key: value for key, value in given.items() if key != "version"}
    for kind in KINDS:
        if isinstance(entries := network.get(kind), dict):
            network[kind] = entries = {key: each or {} for key, each in entries.items()}
            shared = entries.pop("renderer") if isinstance(entries.get("renderer"), str) else None
            for entry in entries.values():
                if isinstance(entry, dict):
                    _note_renderer(entry, entry.pop("renderer", None) or shared, network)
                    _shorten_addresses(entry)
    typed: Table = _typed(network, NetworkConfig)
    return typed


def _note_renderer(entry: Table, renderer: object, network: Table) -> None:
    """Make the first renderer the whole network's. Only another one stays with its entry."""
    if renderer in ("networkd", "NetworkManager") and not network.get("renderer"):
        network["renderer"] = renderer
    if renderer != network.get("renderer"):
        entry["renderer"] = renderer


def _shorten_addresses(entry: Table) -> None:
    """Write an address in the short form, if its options ask for nothing."""
    addresses = entry.get("addresses")
    for number, item in enumerate(addresses if isinstance(addresses, list) else ()):
        if isinstance(item, dict) and list(item.values()) in (
            [None],
            [{}],
            [{"lifetime": "forever"}],
        ):
            (entry["addresses"][number],) = item


def _typed(value: Any, kind: Any) -> Any:
    options = shapes.options(kind)
    if isinstance(value, str) and str not in options and shapes.container(kind, []):
        value = [value]
    holder = shapes.container(kind, value) or dict[str, Any]
    if isinstance(value, list):
        return [_typed(item, shapes.inner(holder, 0)) for item in value if item is not None]
    if isinstance(value, dict):
        if shapes.is_struct(holder):
            value = {_OTHER_SPELLINGS.get(key, key): item for key, item in value.items()}
        elif shapes.is_struct(shapes.inner(holder, "")):  # Such as an open access point.
            value = {key: item or {} for key, item in value.items()}
        given = ((key, item) for key, item in value.items() if item is not None)
        return {key: _typed(item, shapes.inner(holder, key)) for key, item in given}
    if bool in options and str(value).lower() in _BOOLEANS:
        return _BOOLEANS[str(value).lower()]
    # Where text is allowed too, a zero in front may count, as in a PIN.
    digits = "0|[1-9][0-9]{0,17}" if str in options else "[0-9]{1,18}"
    return int(value) if int in options and re.fullmatch(digits, str(value)) else value
