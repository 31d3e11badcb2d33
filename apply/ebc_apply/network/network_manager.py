"""Rendering for NetworkManager: a keyfile for each link."""

import re
import uuid
from collections.abc import Iterator, Mapping
from importlib import import_module
from types import ModuleType

from ebc_apply.network import ini, networkd
from ebc_apply.network.ini import Pairs, Section, when
from ebc_apply.network.links import Link
from ebc_core.runtime import network_files
from ebc_core.sections.network_model import (
    Bond,
    Bridge,
    Device,
    Ethernet,
    Match,
    NetworkConfig,
    Physical,
    Route,
    RoutingRule,
    Vlan,
)

PREFIX = network_files.NETWORK_MANAGER_PREFIX
_UUID_SPACE = uuid.UUID("6f0c5a0e-3b1d-4c57-9d0a-5e2b7c41e8a3")
_PRIORITY = 120  # Above an image's own profile for the same link, which usually has 0.
_ON_EVERY_MATCHING_LINK = 3
_WAKE_ON_MAGIC_PACKET = 64
_ALWAYS_LINK_LOCAL = 3
_FOREVER = 2**31 - 1
_FIRST_RULE_PRIORITY = 32000  # Below that of the main table's rule.
_ROUTE_TYPES = ("unicast", "local", "blackhole", "unreachable", "prohibit", "throw")
_WITH_ADDRESSES = ("auto", "dhcp", "manual")  # Another method takes no route, rule or server.
_ETHERNET_MAC_LENGTH = 17


def render(network: NetworkConfig, found: Mapping[str, Link]) -> dict[str, str]:
    """Return the text of each file, by path. `found` has the link that a key is for."""
    files = networkd.link_files(network, found)
    masters = network.masters()
    for kind, key, device in network.devices():
        match = _match(key, device)
        name = _fixed_name(match)
        type_ = _type(kind, device, match, found.get(key))
        connection: Pairs = [
            ("type", type_),
            ("interface-name", name),
            ("autoconnect", when(device.activation_mode, False)),
            ("autoconnect-priority", _PRIORITY),
            ("autoconnect-slaves", when(isinstance(device, Bond | Bridge), 1)),
            ("multi-connect", when(not (name or match.macaddress), _ON_EVERY_MATCHING_LINK)),
        ]
        patterns = {
            "interface-name": None if name else match.name,
            "driver": ";".join(match.drivers),
        }
        sections: list[Section] = [("match", [(k, when(v, f"{v};")) for k, v in patterns.items()])]
        if master := masters.get(key):
            bridge = network.bridges.get(master)
            connection += [("slave-type", "bridge" if bridge else "bond"), ("master", master)]
            if bridge and bridge.parameters:
                sections.append(_helper("bonds").port(key, bridge.parameters))
        sections += _own_section(device, network, found)
        if kind == "wifis":
            files |= _helper("wifi").country_file(key, device)
        for number, (is_shared, own) in enumerate(_hardware(type_, device, match), 1):
            title = key if number == 1 else f"{key},{number}"
            names: Pairs = [("id", f"early-boot-config-{title}"), ("uuid", _uuid(title))]
            ip = [(f"ipv{n}", _ip(device, n, type_, is_shared)) for n in (4, 6)]
            whole = [("connection", names + connection), *own, *sections, *ip]
            files[f"{PREFIX}{title}.nmconnection"] = ini.text(whole)
    return files


def _helper(subject: str) -> ModuleType:
    """Return the module for bonds and bridges, or for Wi-Fi, which most machines do not need."""
    return import_module(f"ebc_apply.network.keyfile_{subject}")


def without_effect(network: NetworkConfig) -> list[tuple[str | int, ...]]:
    """Return the paths of the keys that a keyfile cannot express."""
    masters = network.masters()
    return [
        (kind, key, *path)
        for kind, key, device in network.devices()
        for path in _lost(kind, device, key in masters)
    ]


def _lost(kind: str, device: Device, is_member: bool) -> Iterator[tuple[str | int, ...]]:
    addressing = ("dhcp4", "dhcp6", "addresses", "gateway4", "gateway6") * is_member
    for name in ("ignore_carrier", *addressing):
        yield from [(name.replace("_", "-"),)] * bool(getattr(device, name))
    for version, given in ((4, device.dhcp4_overrides), (6, device.dhcp6_overrides)):
        changed = {
            "use-domains": given.use_domains not in (None, True),
            "use-mtu": not given.use_mtu,
            "use-ntp": not given.use_ntp,
            "use-hostname": not given.use_hostname,
        }
        yield from ((f"dhcp{version}-overrides", key) for key in changed if changed[key])
    if isinstance(device, Bond | Bridge):
        yield from (("parameters", key) for key in _helper("bonds").refused(device))
    for number, address in enumerate(device.addresses):
        if isinstance(address, dict) and any(address.values()):
            yield "addresses", number, next(iter(address))
    idle = [n for n in (4, 6) if is_member or _method(device, n) not in _WITH_ADDRESSES]
    if kind == "wifis":
        yield from _helper("wifi").unused(device)
        idle += [4] * (4 not in idle and _helper("wifi").is_hotspot(device))
    for number, route in enumerate(device.routes):
        if route.type not in _ROUTE_TYPES or _version(route.destination) in idle:
            yield "routes", number
    for number, rule in enumerate(device.routing_policy):
        if _version(rule.source or rule.to or "") in idle:
            yield "routing-policy", number
    for number, server in enumerate(device.nameservers.addresses):
        if _version(server) in idle:
            yield "nameservers", "addresses", number
    if device.nameservers.search and len(idle) == 2:
        yield "nameservers", "search"


def _uuid(key: str) -> uuid.UUID:
    return uuid.uuid5(_UUID_SPACE, key)


def _match(key: str, device: Device) -> Match:
    """How the link is found once it has its new name."""
    if not (isinstance(device, Physical) and device.match):
        return Match(name=key)
    return Match(name=device.set_name) if device.set_name else device.match


def _fixed_name(match: Match) -> str | None:
    return None if re.search(r"[*?[]", match.name or "") else match.name


def _type(kind: str, device: Device, match: Match, link: Link | None) -> str:
    if not isinstance(device, Ethernet):
        return kind.removesuffix("s")
    mac = link.mac if link else match.macaddress or ""
    if device.infiniband_mode or len(mac) > _ETHERNET_MAC_LENGTH:
        return "infiniband"
    return "loopback" if match.name == "lo" else "ethernet"


def _hardware(type_: str, device: Device, match: Match) -> list[tuple[bool, list[Section]]]:
    """Return, for each profile, whether it shares the network with others, and its sections."""
    pairs: Pairs = [("mac-address", match.macaddress), ("mtu", device.mtu)]
    if type_ == "infiniband":
        mode = getattr(device, "infiniband_mode", None) or "datagram"
        return [(False, [(type_, [*pairs, ("transport-mode", mode)])])]
    if type_ == "loopback":
        return [(False, [(type_, [("mtu", device.mtu)])])]
    pairs.append(("cloned-mac-address", device.macaddress))
    if type_ == "wifi":
        profiles: list[tuple[bool, list[Section]]] = _helper("wifi").profiles(device, pairs)
        return profiles
    wakes = isinstance(device, Ethernet) and device.wakeonlan
    return [(False, [("ethernet", [("wake-on-lan", when(wakes, _WAKE_ON_MAGIC_PACKET)), *pairs])])]


def _own_section(
    device: Device, network: NetworkConfig, found: Mapping[str, Link]
) -> list[Section]:
    def name_of(key: str) -> str | None:
        ethernet = network.ethernets.get(key)
        return _fixed_name(_match(key, ethernet)) if ethernet else key

    if isinstance(device, Vlan):
        parent = name_of(device.link) or _uuid(device.link)
        return [("vlan", [("id", device.id), ("parent", parent)])]
    if isinstance(device, Bond):
        key = device.parameters.primary
        primary = key and (name_of(key) or (found[key].name if key in found else None))
        return [_helper("bonds").bond(device.parameters, primary)]
    return [_helper("bonds").bridge(device.parameters)] if isinstance(device, Bridge) else []


def _version(address: str) -> int:
    return 6 if ":" in address else 4


def _method(device: Device, version: int) -> str:
    has_addresses = any(_version(each) == version for each in device.cidrs)
    if version == 4:
        idle = "link-local" if "ipv4" in (device.link_local or ()) else "disabled"
        return "auto" if device.dhcp4 else "manual" if has_addresses else idle
    if device.dhcp6 or device.accept_ra:
        return "dhcp" if device.accept_ra is False else "auto"
    if has_addresses:
        return "manual"
    if device.link_local is not None and "ipv6" not in device.link_local:
        return "disabled"
    if device.accept_ra is False:
        return "link-local"
    # Under `ignore` the kernel follows routers, but none of these would count.
    named = [*device.nameservers.addresses, *(route.destination for route in device.routes)]
    named += [rule.source or rule.to or "" for rule in device.routing_policy]
    options = (device.gateway6, device.ipv6_mtu, device.ipv6_privacy, device.ipv6_address_token)
    has_more = any(options) or device.ipv6_address_generation or 6 in map(_version, named)
    return "auto" if has_more else "ignore"


def _ip(device: Device, version: int, type_: str, is_shared: bool) -> Pairs:
    addresses = [each for each in device.cidrs if _version(each) == version]
    method = _method(device, version)
    if is_shared and version == 4:
        return [("method", "shared"), ("address1", next(iter(addresses), None))]
    if type_ == "loopback" and method != "manual":
        return [("method", "auto")]
    pairs: Pairs = [("method", method)]
    if version == 6 and method not in ("ignore", "disabled"):
        # A cloud lets only the addresses made from the MAC through, the link-local one included.
        token = device.ipv6_address_token
        mode = "eui64" if token else device.ipv6_address_generation or "eui64"
        pairs += [("addr-gen-mode", mode), ("token", token), ("mtu", device.ipv6_mtu)]
    if method not in _WITH_ADDRESSES:
        return pairs
    servers = [each for each in device.nameservers.addresses if _version(each) == version]
    routes = [r for r in device.routes if _version(r.destination) == version]
    gateway = device.gateway4 if version == 4 else device.gateway6
    if gateway and not addresses:  # It takes a gateway only beside a static address.
        routes, gateway = [Route("default", gateway), *routes], None
    pairs += [
        *((f"address{number}", each) for number, each in enumerate(addresses, 1)),
        ("gateway", gateway),
        ("dns", "".join(f"{each};" for each in servers)),
        ("dns-search", "".join(f"{each};" for each in device.nameservers.search)),
    ]
    for number, route in enumerate((r for r in routes if r.type in _ROUTE_TYPES), 1):
        pairs += _route(f"route{number}", route)
    rules = [r for r in device.routing_policy if _version(r.source or r.to or "") == version]
    pairs += [(f"routing-rule{n}", _rule(rule, n)) for n, rule in enumerate(rules, 1)]
    if version == 6:
        pairs.append(("ip6-privacy", 2 if device.ipv6_privacy else 0))
    else:
        pairs.append(("link-local", when("ipv4" in (device.link_local or ()), _ALWAYS_LINK_LOCAL)))
    return pairs + (_dhcp(device, version) if method != "manual" else [])


def _route(key: str, route: Route) -> Pairs:
    is_six = _version(route.destination) == 6
    via = route.via or ("" if route.metric is None else "::" if is_six else "0.0.0.0")
    parts = (route.destination, via, "" if route.metric is None else str(route.metric))
    options = {
        "onlink": when(route.on_link, "true"),
        "mtu": route.mtu,
        "table": route.table,
        "src": route.source,
        "type": when(route.type != "unicast", route.type),
        "scope": when(route.scope == "host" and not is_six, 254),
        "advmss": route.advertised_mss,
        "initcwnd": route.congestion_window,
        "initrwnd": route.advertised_receive_window,
    }
    return [
        (key, ",".join(filter(None, parts))),
        (f"{key}_options", ",".join(f"{k}={v}" for k, v in options.items() if v is not None)),
    ]


def _rule(rule: RoutingRule, number: int) -> str:
    words = {
        "priority": _FIRST_RULE_PRIORITY - number if rule.priority is None else rule.priority,
        "from": rule.source,
        "to": rule.to,
        "tos": rule.type_of_service and hex(rule.type_of_service),
        "fwmark": rule.mark and hex(rule.mark),
        "table": rule.table or 254,
    }
    return " ".join(f"{word} {value}" for word, value in words.items() if value is not None)


def _dhcp(device: Device, version: int) -> Pairs:
    given = device.dhcp4_overrides if version == 4 else device.dhcp6_overrides
    return [
        ("dhcp-timeout", when(device.critical and version == 4, _FOREVER)),  # Or it gives up.
        ("dhcp-client-id", when(version == 4, device.dhcp_identifier)),
        ("ignore-auto-dns", when(not given.use_dns, True)),
        ("ignore-auto-routes", when(not given.use_routes, True)),
        ("never-default", when(not given.use_routes and not _has_default(device, version), True)),
        ("route-metric", given.route_metric),
        ("dhcp-send-hostname", when(not given.send_hostname, False)),
        ("dhcp-hostname", given.hostname),
    ]


def _has_default(device: Device, version: int) -> bool:
    gateway = device.gateway4 if version == 4 else device.gateway6
    everything = "0.0.0.0/0" if version == 4 else "::/0"
    return bool(gateway) or any(route.destination == everything for route in device.routes)
