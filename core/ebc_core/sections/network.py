"""`provision.network`, and its rules. The structs of its links are in `network_model`."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress

from ebc_core.schema.base import Closed, convert
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.sections.network_model import (
    Bond,
    Bridge,
    Device,
    Ethernet,
    NetworkConfig,
    Route,
    lower_links,
)
from ebc_core.settings.network_layers import KINDS
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, suggestion

PHASE = "network"
ENTRIES = tuple(f"network.{kind}" for kind in KINDS)

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface

_LONGEST_NAME = 15


class Keys(Closed, frozen=True):
    network: NetworkConfig = NetworkConfig()
    """The node's links, in netplan's version 2."""


class GatewayOutside(InvalidSetting):
    """The first path is that of a gateway which none of its link's subnets holds."""


def parse(table: Table) -> NetworkConfig:
    network = convert(table, NetworkConfig, ("settings", "provision", "network"))
    _check(network)
    return network


def check(provision: Provision) -> None:
    _check(provision.network)


def _check(network: NetworkConfig) -> None:
    paths: dict[str, KeyPath] = {}
    names: dict[str, KeyPath] = {}
    for kind, key, device in network.devices():
        path = ("network", kind, key)
        if (first := paths.setdefault(key, path)) != path:
            raise _fault(path, f"has the same key as {place(*first)}; rename one", first)
        name = _check_ethernet(key, device, path) if isinstance(device, Ethernet) else key
        if name and (first := names.setdefault(name, path)) != path:
            raise _fault(path, f"gives a link the same name as {place(*first)}", first)
        _check_addresses(device, path)
    _check_references(network, paths)
    _check_no_loop(network, paths)


def _fault(path: KeyPath, problem: str, *others: KeyPath) -> InvalidSetting:
    return invalid(f"{place(*path)} {problem}", path, *others)


def _check_ethernet(key: str, device: Ethernet, path: KeyPath) -> str | None:
    """Check an entry, and return the name that its link will have, if it says."""
    if device.match is not None:
        if not (device.match.macaddress or device.match.name or device.match.driver):
            raise _fault((*path, "match"), "needs a macaddress, a name or a driver")
        return device.set_name
    if device.set_name not in (None, key):
        raise _fault((*path, "set-name"), "needs match, to say which link is renamed")
    if len(key) > _LONGEST_NAME or ":" in key:
        raise _fault(path, "needs match, since its key cannot be a link's name")
    return key


def _address(text: str, path: KeyPath, version: int | None = None) -> Address:
    with suppress(ValueError):
        address = ipaddress.ip_address(text)
        if "%" not in text and version in (None, address.version):  # A zone could be any text.
            return address
    family = f"IPv{version}" if version else "IP"
    raise _fault(path, f"must be an {family} address, without a prefix length")


def _prefixed(text: str, path: KeyPath, needs_length: bool = False) -> Interface:
    with suppress(ValueError):
        if re.fullmatch(r"[0-9A-Fa-f:.]+(/[0-9]{1,3})" + "?" * (not needs_length), text):
            return ipaddress.ip_interface(text)
    raise _fault(path, "must be an IP address with a prefix length, such as 192.0.2.7/24")


def _check_addresses(device: Device, path: KeyPath) -> None:
    own = []
    for number, text in enumerate(device.addresses):
        own.append(each := _prefixed(text, at := (*path, "addresses", number), needs_length=True))
        if each.ip.is_multicast or each.ip.is_unspecified or not each.network.prefixlen:
            raise _fault(at, "is not an address that a link can have")
    for number, text in enumerate(device.nameservers.addresses):
        _address(text, (*path, "nameservers", "addresses", number))
    gateways = [
        (_address(text, at, version), at)
        for version, text in ((4, device.gateway4), (6, device.gateway6))
        for at in [(*path, f"gateway{version}")]
        if text is not None
    ]
    direct = []
    for number, route in enumerate(device.routes):
        destination, gateway = _check_route(route, at := (*path, "routes", number))
        if gateway is None or gateway.is_unspecified:
            direct.append(destination)
        elif not route.on_link:
            gateways.append((gateway, (*at, "via")))
    _check_gateways(device, gateways, [*own, *direct], path)
    for number, rule in enumerate(device.routing_policy):
        at = (*path, "routing-policy", number)
        ends = {"from": rule.source, "to": rule.to}
        versions = {_prefixed(t, (*at, key)).version for key, t in ends.items() if t is not None}
        if len(versions) != 1:
            raise _fault(at, "needs from or to, both of one IP version")


def _check_route(route: Route, path: KeyPath) -> tuple[Interface, Address | None]:
    destination = _prefixed(route.destination, (*path, "to"))
    if route.source is not None:
        _address(route.source, (*path, "from"), destination.version)
    if route.via is None:
        return destination, None
    if route.type != "unicast":
        raise _fault((*path, "via"), f"has no meaning in a route of type {route.type}")
    return destination, _address(route.via, (*path, "via"), destination.version)


def _check_gateways(
    device: Device, gateways: list[tuple[Address, KeyPath]], near: list[Interface], path: KeyPath
) -> None:
    # By mask, so that many routes and many addresses do not multiply.
    subnets: dict[tuple[int, int], set[int]] = {}
    for each in near:
        starts = subnets.setdefault((each.version, int(each.netmask)), set())
        starts.add(int(each.network.network_address))
    has_static6 = any(":" in text for text in device.addresses)
    follows_routers = not has_static6 if device.accept_ra is None else device.accept_ra
    learns_subnets = {4: device.dhcp4, 6: device.dhcp6 or follows_routers}
    for gateway, at in gateways:
        if learns_subnets[gateway.version] or (gateway.version == 6 and gateway.is_link_local):
            continue
        if not any(
            version == gateway.version and int(gateway) & mask in starts
            for (version, mask), starts in subnets.items()
        ):
            raise GatewayOutside(
                f"{place(*at)}: the gateway is outside every subnet in the link's addresses; "
                "correct one of them, or use a route with on-link = true",
                *(("settings", "provision", *each) for each in (at, (*path, "addresses"))),
            )


def _check_references(network: NetworkConfig, paths: dict[str, KeyPath]) -> None:
    def check_known(key: str, at: KeyPath, known: Iterable[str], what: str) -> None:
        if key not in known:
            hint = suggestion(key, known) if known else "there are none"
            raise _fault(at, f"names {key}, which is not {what}; {hint}")

    defined = "an entry under ethernets, bonds, vlans or bridges"
    taken: dict[str, KeyPath] = {}
    tags: dict[tuple[str, int], KeyPath] = {}
    for key, vlan in network.vlans.items():
        check_known(vlan.link, (*paths[key], "link"), paths, defined)
        if (first := tags.setdefault((vlan.link, vlan.id), paths[key])) != paths[key]:
            raise _fault(paths[key], f"has the same id and link as {place(*first)}", first)
    for _, key, device in network.devices():
        if not isinstance(device, Bond | Bridge):
            continue
        for number, member in enumerate(device.interfaces):
            check_known(member, at := (*paths[key], "interfaces", number), paths, defined)
            if (first := taken.setdefault(member, at)) != at:
                raise _fault(at, f"names {member}, as {place(*first)} does already", first)
            if member in network.bridges and isinstance(device, Bridge):
                raise _fault(at, f"names the bridge {member}; a bridge cannot be in a bridge")
        at, members = (*paths[key], "parameters"), set(device.interfaces)
        if isinstance(device, Bond):
            if primary := device.parameters.primary:
                check_known(primary, (*at, "primary"), members, "in interfaces")
            for number, target in enumerate(device.parameters.arp_ip_targets):
                _address(target, (*at, "arp-ip-targets", number), 4)
        elif options := device.parameters:
            tables = {"path-cost": options.path_cost, "port-priority": options.port_priority}
            for name, table in tables.items():
                for member in table:
                    check_known(member, (*at, name, member), members, "in interfaces")


def _check_no_loop(network: NetworkConfig, paths: dict[str, KeyPath]) -> None:
    lower = {key: lower_links(device) for _, key, device in network.devices()}
    if not any(lower.values()):
        return
    import graphlib  # Most networks have no link that is built on another.

    try:
        graphlib.TopologicalSorter(lower).prepare()
    except graphlib.CycleError as error:
        loop = error.args[1]
        raise _fault(paths[loop[0]], f"is built on itself: {', '.join(loop[:10])}") from None
