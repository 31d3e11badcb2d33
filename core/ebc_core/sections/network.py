"""`provision.network`, and its rules. The structs of its links are in `network_model`."""

import ipaddress
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice

from ebc_core.schema.base import Closed, convert
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.sections.network_model import (
    Bond,
    Bridge,
    Device,
    Mac,
    NetworkConfig,
    Physical,
    Route,
    lower_links,
)
from ebc_core.settings.network_layers import KINDS
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, suggestion

PHASE = "network"
ENTRIES = tuple(f"network.{kind}" for kind in KINDS)

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface
Report = Callable[[InvalidSetting], None]

_LONGEST_NAME = 15
_MAC_POLICIES = ("permanent", "random", "stable", "stable-ssid", "preserve")


class Keys(Closed, frozen=True):
    network: NetworkConfig = NetworkConfig()
    """The node's links, in netplan's version 2."""


class GatewayOutside(InvalidSetting):
    """The first path is that of a gateway which none of its link's subnets holds."""


def _refuse(fault: InvalidSetting) -> None:
    raise fault from None


def parse(table: Table, report: Report = _refuse) -> NetworkConfig:
    """Return the network. A wrong type is raised, and `report` gets each other fault."""
    network = convert(table, NetworkConfig, ("settings", "provision", "network"))
    _check(network, report)
    return network


def check(provision: Provision) -> None:
    _check(provision.network, _refuse)


def _check(network: NetworkConfig, report: Report) -> None:
    paths: dict[str, KeyPath] = {}
    names: dict[str, KeyPath] = {}
    for kind, key, device in network.devices():
        path = ("network", kind, key)
        if (first := paths.setdefault(key, path)) != path:
            report(_fault(path, f"has the same key as {place(*first)}; rename one", first))
        name = _check_match(key, device, path, report) if isinstance(device, Physical) else key
        if name and (first := names.setdefault(name, path)) != path:
            at = (*path, "set-name") if getattr(device, "match", None) else path
            report(_fault(at, f"gives a link the same name as {place(*first)}", first))
        if device.macaddress not in (None, *_MAC_POLICIES):
            try:
                convert(device.macaddress, Mac, ("settings", "provision", *path, "macaddress"))
            except InvalidSetting as fault:
                report(fault)
        _check_addresses(device, path, report)
    _check_references(network, paths, report)
    _check_no_loop(network, paths, report)


def _fault(path: KeyPath, problem: str, *others: KeyPath) -> InvalidSetting:
    return invalid(f"{place(*path)} {problem}", path, *others)


def _check_match(key: str, device: Physical, path: KeyPath, report: Report) -> str | None:
    """Check an entry, and return the name that its link will have, if it says."""
    if device.match is not None:
        if not (device.match.macaddress or device.match.name or device.match.driver):
            report(_fault((*path, "match"), "needs a macaddress, a name or a driver"))
        return device.set_name
    if device.set_name not in (None, key):
        report(_fault((*path, "set-name"), "needs match, to say which link is renamed"))
    if len(key) > _LONGEST_NAME or ":" in key:
        report(_fault(path, "needs match, since its key cannot be a link's name"))
    return key


def _address(
    text: str, path: KeyPath, report: Report, version: int | None = None
) -> Address | None:
    with suppress(ValueError):
        address = ipaddress.ip_address(text)
        if "%" not in text and version in (None, address.version):  # A zone could be any text.
            return address
    family = f"IPv{version}" if version else "IP"
    report(_fault(path, f"must be an {family} address, without a prefix length"))
    return None


def _prefixed(
    text: str, path: KeyPath, report: Report, needs_length: bool = False
) -> Interface | None:
    with suppress(ValueError):
        if re.fullmatch(r"[0-9A-Fa-f:.]+(/[0-9]{1,3})" + "?" * (not needs_length), text):
            return ipaddress.ip_interface(text)
    report(_fault(path, "must be an IP address with a prefix length, such as 192.0.2.7/24"))
    return None


def _check_addresses(device: Device, path: KeyPath, report: Report) -> None:
    near = []
    for number, (text, given) in enumerate(zip(device.cidrs, device.addresses, strict=True)):
        if each := _prefixed(text, at := (*path, "addresses", number), report, needs_length=True):
            near.append(each)
            if each.ip.is_multicast or each.ip.is_unspecified or not each.network.prefixlen:
                report(_fault(at, "is not an address that a link can have"))
            elif isinstance(given, dict):
                _check_address_options(given, at, report)
    for number, text in enumerate(device.nameservers.addresses):
        _address(text, (*path, "nameservers", "addresses", number), report)
    if device.ipv6_address_token is not None:
        _address(device.ipv6_address_token, (*path, "ipv6-address-token"), report, 6)
    gateways = []
    for version, via in ((4, device.gateway4), (6, device.gateway6)):
        at = (*path, f"gateway{version}")
        if via is not None and (gateway := _address(via, at, report, version)):
            gateways.append((gateway, at))
    for number, route in enumerate(device.routes):
        destination, gateway = _check_route(route, at := (*path, "routes", number), report)
        if destination and (gateway is None or gateway.is_unspecified):
            near.append(destination)
        elif gateway and not route.on_link:
            gateways.append((gateway, (*at, "via")))
    if isinstance(device, Physical) or path[1] in ("bonds", "vlans", "bridges"):
        _check_gateways(device, gateways, near, path, report)
    for number, rule in enumerate(device.routing_policy):
        at = (*path, "routing-policy", number)
        given_ends = {"from": rule.source, "to": rule.to}
        ends = [_prefixed(t, (*at, key), report) for key, t in given_ends.items() if t is not None]
        if all(ends) and len({end.version for end in ends if end}) != 1:
            report(_fault(at, "needs from or to, both of one IP version"))


def _check_address_options(given: dict[str, Table], path: KeyPath, report: Report) -> None:
    address, *others = given
    for other in others:
        report(_fault((*path, other), "must be an item of its own"))
    patterns = {"lifetime": "forever|0", "label": r"(?a:[\w.:-]{1,15})"}
    for key, value in given[address].items():
        if key not in patterns or not re.fullmatch(patterns[key], str(value)):
            problem = "must be a label of up to 15 characters, or a lifetime of 0 or forever"
            report(_fault((*path, address, key), problem))


def _check_route(
    route: Route, path: KeyPath, report: Report
) -> tuple[Interface | None, Address | None]:
    text = route.destination if route.to == "default" else route.to
    if not (destination := _prefixed(text, (*path, "to"), report)):
        return None, None
    if route.source is not None:
        _address(route.source, (*path, "from"), report, destination.version)
    if route.via is None:
        return destination, None
    if route.type != "unicast":
        report(_fault((*path, "via"), f"has no meaning in a route of type {route.type}"))
    gateway = _address(route.via, (*path, "via"), report, destination.version)
    return (destination, gateway) if gateway else (None, None)


def _check_gateways(
    device: Device,
    gateways: list[tuple[Address, KeyPath]],
    near: list[Interface],
    path: KeyPath,
    report: Report,
) -> None:
    # By mask, so that many routes and many addresses do not multiply.
    subnets: dict[tuple[int, int], set[int]] = {}
    for each in near:
        starts = subnets.setdefault((each.version, int(each.netmask)), set())
        starts.add(int(each.network.network_address))
    has_static6 = any(":" in text for text in device.cidrs)
    follows_routers = not has_static6 if device.accept_ra is None else device.accept_ra
    learns_subnets = {4: device.dhcp4, 6: device.dhcp6 or follows_routers}
    for gateway, at in gateways:
        if learns_subnets[gateway.version] or (gateway.version == 6 and gateway.is_link_local):
            continue
        if not any(
            version == gateway.version and int(gateway) & mask in starts
            for (version, mask), starts in subnets.items()
        ):
            fault = GatewayOutside(
                f"{place(*at)}: the gateway is outside every subnet in the link's addresses; "
                "correct one of them, or use a route with on-link = true",
                *(("settings", "provision", *each) for each in (at, (*path, "addresses"))),
            )
            report(fault)


def _check_references(network: NetworkConfig, paths: dict[str, KeyPath], report: Report) -> None:
    def check_known(key: str, at: KeyPath, known: Collection[str], what: str) -> None:
        if key not in known:
            hint = suggestion(key, list(islice(known, 100))) if known else "there are none"
            report(_fault(at, f"names {key}, which is not {what}; {hint}"))

    links, defined = {*paths, *network.patch_ports()}, "the key of an entry"
    at: KeyPath
    taken: dict[str, KeyPath] = {}
    tags: dict[tuple[str, int], KeyPath] = {}
    for key, vlan in network.vlans.items():
        if (first := tags.setdefault((vlan.link, vlan.id), paths[key])) != paths[key]:
            report(_fault(paths[key], f"has the same id and link as {place(*first)}", first))
    for kind, key, device in network.devices():
        path = ("network", kind, key)
        for name in ("link", "peer"):
            if other := getattr(device, name, None):
                check_known(other, (*path, name), links, defined)
        for number, member in enumerate(getattr(device, "interfaces", ())):
            check_known(member, at := (*path, "interfaces", number), links, defined)
            if (first := taken.setdefault(member, at)) != at:
                report(_fault(at, f"names {member}, as {place(*first)} does already", first))
            if member in network.bridges and isinstance(device, Bridge):
                report(_fault(at, f"names the bridge {member}; a bridge cannot be in a bridge"))
        at, members = (*path, "parameters"), set(lower_links(device))
        if isinstance(device, Bond):
            if primary := device.parameters.primary:
                check_known(primary, (*at, "primary"), members, "in interfaces")
            for number, target in enumerate(device.parameters.arp_ip_targets):
                _address(target, (*at, "arp-ip-targets", number), report, 4)
        elif isinstance(device, Bridge) and (options := device.parameters):
            tables = {"path-cost": options.path_cost, "port-priority": options.port_priority}
            for name, table in tables.items():
                for member in table:
                    check_known(member, (*at, name, member), members, "in interfaces")


def _check_no_loop(network: NetworkConfig, paths: dict[str, KeyPath], report: Report) -> None:
    lower = {key: lower_links(device) for _, key, device in network.devices()}
    if not any(lower.values()):
        return
    import graphlib  # Most networks have no link that is built on another.

    try:
        graphlib.TopologicalSorter(lower).prepare()
    except graphlib.CycleError as error:
        loop = error.args[1]
        report(_fault(paths[loop[0]], f"is built on itself: {', '.join(loop[:10])}"))
