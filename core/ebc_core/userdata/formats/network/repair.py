"""Making a platform's network valid, since a fault in it must not cost the machine the rest."""

import re
import types
import typing
from collections.abc import Iterator
from typing import Any

from ebc_core.runtime.errors import Failure
from ebc_core.schema.base import convert
from ebc_core.sections.network import GatewayOutside
from ebc_core.sections.network import parse as parse_network
from ebc_core.sections.network_model import NetworkConfig
from ebc_core.settings.network_layers import KINDS
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, dotted, lookup
from ebc_core.userdata.formats.network import shapes, version1
from ebc_core.userdata.formats.network.fields import Warn

_MOST_ROUNDS = 50  # A round removes every fault, but what was built on those parts is faulty then.
_NEEDED_BY_A_ROUTE = ("to", "via", "table", "type")
_ABOVE = ("settings", "provision", "network")


def repair(network: Table, warn: Warn) -> None:
    """Remove each invalid value, or its whole entry if that is useless without it."""
    _complete(network, warn)
    bared: set[str] = set()
    for _ in range(_MOST_ROUNDS):
        faults: list[InvalidSetting] = []
        try:
            parse_network(network, faults.append)
        except InvalidSetting as fault:
            faults = list(_mismatches(network, NetworkConfig, _ABOVE)) or [fault]
        if not faults:
            version1.leave_out_idle_links(network, bared)
            return
        removals: dict[KeyPath, InvalidSetting] = {}
        for each in faults:
            path = each.paths[0][len(_ABOVE) :] if each.paths else ()
            if isinstance(each, GatewayOutside):
                _put_gateway_on_link(network, path)
            elif path := _what_to_remove(network, path):
                removals.setdefault(path, each)
            else:
                raise each
        for path, each in removals.items():
            if not any(path[:length] in removals for length in range(len(path))):
                warn(f"{dotted(path)} is left out: {each}")
            if path[2:3] in (("addresses",), ("dhcp4",), ("dhcp6",)):
                bared.add(str(path[1]))
        _remove(network, list(removals))
    raise Failure(f"it still has faults after {_MOST_ROUNDS} rounds of repairs")


def _complete(network: Table, warn: Warn) -> None:
    """Add what netplan demands and cloud-init does not: members' entries, and prefix lengths."""
    version1.add_lower_links(network)
    for kind, key, entry in version1.entries(network):
        addresses = entry.get("addresses")
        for number, text in enumerate(addresses if isinstance(addresses, list) else ()):
            if isinstance(text, str) and re.fullmatch(r"[0-9a-fA-F:.]*[:.][0-9a-fA-F:./]*", text):
                entry["addresses"][number] = whole = version1.with_prefix(text)
                if "/" not in text:
                    where = dotted((kind, key, "addresses", number))
                    warn(f"{where} has no prefix length, so it is taken as {whole}")


def _mismatches(value: Any, kind: Any, path: KeyPath) -> Iterator[InvalidSetting]:
    """Yield a fault for each innermost value that does not fit its type."""
    holder, is_named = shapes.container(kind, value), False
    for key in () if not holder else value if isinstance(value, dict) else range(len(value)):
        if (inner := shapes.inner(holder, key)) is None:
            found = _mismatch({key: None}, holder, path)
        elif typing.get_origin(holder) is dict:
            names = types.GenericAlias(dict, (typing.get_args(holder)[0], Any))
            found = _mismatch({key: None}, names, path)
        else:
            found = []
        for fault in found or _mismatches(value[key], inner, (*path, key)):
            is_named = True
            yield fault
    if not is_named:
        yield from _mismatch(value, kind, path)


def _mismatch(value: Any, kind: Any, path: KeyPath) -> list[InvalidSetting]:
    try:
        convert(value, kind, path)
    except InvalidSetting as fault:
        return [fault]
    return []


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
    if path[2] == "match":  # Without one of its keys it could find other links, unless by MAC.
        is_spare = path[3:] and path[3] != "macaddress" and lookup(link, "match", "macaddress")
        return path[:4] if is_spare else path[:2]
    if path[2] == "routes" and len(path) == 5 and path[4] not in _NEEDED_BY_A_ROUTE:
        return path
    if path[2] == "access-points" and {"password", "auth"} & set(path[4:5]):
        return path[:4]  # Without its password, it would join an open network of that name.
    return path[:4] if path[2] in ("routes", "routing-policy") else path


def _remove(network: Table, paths: list[KeyPath]) -> None:
    """Remove the deepest first, and a list's last items first, so that the other paths hold."""
    for path in sorted(paths, key=lambda p: (len(p), type(p[-1]) is int and p[-1]), reverse=True):
        holder: Any = network
        for key in path[:-1]:
            holder = holder[key]
        if isinstance(path[-1], int) or path[-1] in holder:
            del holder[path[-1]]
