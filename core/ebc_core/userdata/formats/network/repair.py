"""Making a platform's network valid, since a fault in it must not cost the machine the rest."""

from typing import Any

from ebc_core.runtime.errors import Failure
from ebc_core.sections.network import GatewayOutside
from ebc_core.sections.network import parse as parse_network
from ebc_core.settings.network_layers import KINDS
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, dotted
from ebc_core.userdata.formats.network.fields import Warn

_MOST_FAULTS = 50  # Each costs one more validation of the whole.
_NEEDED_BY_A_ROUTE = ("to", "via", "from", "table", "type", "scope", "on-link")
_ABOVE = len(("settings", "provision", "network"))


def repair(network: Table, warn: Warn) -> None:
    """Remove each invalid value, or its whole entry if that is useless without it."""
    for _ in range(_MOST_FAULTS):
        try:
            parse_network(network)
            return
        except GatewayOutside as fault:
            _put_gateway_on_link(network, fault.paths[0][_ABOVE:])
        except InvalidSetting as fault:
            path = _what_to_remove(network, fault.paths[0][_ABOVE:] if fault.paths else ())
            if not path:
                raise
            holder: Any = network
            for key in path[:-1]:
                holder = holder[key]
            del holder[path[-1]]
            warn(f"{dotted(path)} is left out: {fault}")
    raise Failure(f"it has over {_MOST_FAULTS} faults")


def _put_gateway_on_link(network: Table, path: KeyPath) -> None:
    """Hosts that give a /32 address expect this, as cloud-init does it without being asked."""
    link = network[str(path[0])][path[1]]
    if path[2] == "routes":
        link["routes"][path[3]]["on-link"] = True
    else:
        route = {"to": "default", "via": link.pop(path[2]), "on-link": True}
        link.setdefault("routes", []).append(route)


def _what_to_remove(network: Table, path: KeyPath) -> KeyPath:
    if len(path) < 3 or path[0] not in KINDS:
        return path
    link = network[str(path[0])][path[1]]
    if path[2] not in link:  # The fault is that a key is missing.
        return path[:2]
    if path[2] == "match":  # Without one of its keys, it could find other links.
        return path[:2]
    if path[2] == "addresses" and not (link.get("dhcp4") or link.get("dhcp6")):
        # The fallback is better than a link with no address.
        return path[:4] if len(path) > 3 and len(link["addresses"]) > 1 else path[:2]
    if path[2] == "routes" and len(path) == 5 and path[4] not in _NEEDED_BY_A_ROUTE:
        return path
    return path[:4] if path[2] in ("routes", "routing-policy") else path
