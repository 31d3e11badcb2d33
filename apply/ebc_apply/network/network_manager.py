"""Rendering for NetworkManager: a keyfile for each link."""

import re
import uuid
from collections.abc import Mapping

from ebc_apply.network import ini, networkd
from ebc_apply.network.ini import Pairs, Section, when
from ebc_core.runtime import network_files
from ebc_core.sections.network_model import (
    Bond,
    BondParameters,
    Bridge,
    BridgeParameters,
    Device,
    Ethernet,
    Match,
    NetworkConfig,
    Route,
    RoutingRule,
    Vlan,
)

PREFIX = network_files.NETWORK_MANAGER_PREFIX
_UUID_SPACE = uuid.UUID("6f0c5a0e-3b1d-4c57-9d0a-5e2b7c41e8a3")
_PRIORITY = 120  # Above an image's own profile for the same link, which usually has 0.
_ON_EVERY_MATCHING_LINK = 3
_WAKE_ON_MAGIC_PACKET = 64
_FIRST_RULE_PRIORITY = 32000  # Below that of the main table's rule.


def render(network: NetworkConfig, present_names: Mapping[str, str]) -> dict[str, str]:
    """The text of each file, by path. `present_names` has the name of the link found for a key."""
    files = networkd.link_files(network)
    masters = network.masters()
    for kind, key, device in network.devices():
        match = _match(key, device)
        name = _fixed_name(match)
        connection: Pairs = [
            ("id", f"early-boot-config-{key}"),
            ("uuid", _uuid(key)),
            ("type", kind.removesuffix("s")),
            ("interface-name", name),
            ("autoconnect-priority", _PRIORITY),
            ("multi-connect", when(not (name or match.macaddress), _ON_EVERY_MATCHING_LINK)),
        ]
        sections = [("connection", connection), ("ethernet", _ethernet(device, match))]
        patterns = {"interface-name": None if name else match.name, "driver": match.driver}
        sections.append(("match", [(k, when(v, f"{v};")) for k, v in patterns.items()]))
        if master := masters.get(key):
            bridge = network.bridges.get(master)
            connection += [("slave-type", "bridge" if bridge else "bond"), ("master", master)]
            if bridge and bridge.parameters:
                sections.append(_port(key, bridge.parameters))
        sections += _own_section(device, network, present_names)
        sections += [("ipv4", _ip(device, 4)), ("ipv6", _ip(device, 6))]
        files[f"{PREFIX}{key}.nmconnection"] = ini.text(sections)
    return files


def without_effect(network: NetworkConfig) -> list[tuple[str, ...]]:
    """The paths of the keys that a keyfile cannot express."""
    found: list[tuple[str, ...]] = []
    for kind, key, device in network.devices():
        found += [(kind, key, "critical")] * device.critical
        found += [(kind, key, "ignore-carrier")] * device.ignore_carrier
        for version, given in ((4, device.dhcp4_overrides), (6, device.dhcp6_overrides)):
            changed = {
                "use-domains": given.use_domains not in (None, True),
                "use-mtu": not given.use_mtu,
                "use-ntp": not given.use_ntp,
                "use-hostname": not given.use_hostname,
            }
            found += [(kind, key, f"dhcp{version}-overrides", k) for k in changed if changed[k]]
    return found


def _uuid(key: str) -> uuid.UUID:
    return uuid.uuid5(_UUID_SPACE, key)


def _match(key: str, device: Device) -> Match:
    """How the link is found once it has its new name."""
    if not (isinstance(device, Ethernet) and device.match):
        return Match(name=key)
    return Match(name=device.set_name) if device.set_name else device.match


def _fixed_name(match: Match) -> str | None:
    return None if re.search(r"[*?[]", match.name or "") else match.name


def _ethernet(device: Device, match: Match) -> Pairs:
    wakes = isinstance(device, Ethernet) and device.wakeonlan
    return [
        ("wake-on-lan", when(wakes, _WAKE_ON_MAGIC_PACKET)),
        ("mac-address", match.macaddress),
        ("cloned-mac-address", device.macaddress),
        ("mtu", device.mtu),
    ]


def _port(key: str, options: BridgeParameters) -> Section:
    return "bridge-port", [
        ("path-cost", options.path_cost.get(key)),
        ("priority", options.port_priority.get(key)),
    ]


def _own_section(
    device: Device, network: NetworkConfig, present_names: Mapping[str, str]
) -> list[Section]:
    def name_of(key: str) -> str | None:
        ethernet = network.ethernets.get(key)
        return _fixed_name(_match(key, ethernet)) if ethernet else key

    if isinstance(device, Vlan):
        parent = name_of(device.link) or _uuid(device.link)
        return [("vlan", [("id", device.id), ("parent", parent)])]
    if isinstance(device, Bond):
        key = device.parameters.primary
        primary = key and (name_of(key) or present_names.get(key))
        return [("bond", [*_bond(device.parameters), ("primary", primary)])]
    if isinstance(device, Bridge):
        # Without parameters, the kernel and networkd leave STP off, and NetworkManager would not.
        return [("bridge", _bridge(device.parameters or BridgeParameters(stp=False)))]
    return []


def _in_units(time: int | str | None, unit_ms: int) -> int | None:
    """A keyfile takes a plain number, in the unit that a plain number has in the settings too."""
    if time is None or str(time).isdigit():
        return None if time is None else int(time)
    milliseconds = int(str(time).rstrip("ms")) * (1 if str(time).endswith("ms") else 1000)
    return -(-milliseconds // unit_ms)


def _bond(options: BondParameters) -> Pairs:
    return [
        ("mode", options.mode or "balance-rr"),
        ("lacp_rate", options.lacp_rate),
        ("miimon", _in_units(options.mii_monitor_interval, 1)),
        ("min_links", options.min_links),
        ("xmit_hash_policy", options.transmit_hash_policy),
        ("ad_select", options.ad_select),
        ("all_slaves_active", when(options.all_members_active, 1)),
        ("arp_interval", _in_units(options.arp_interval, 1)),
        ("arp_ip_target", ",".join(options.arp_ip_targets)),
        ("arp_validate", options.arp_validate),
        ("arp_all_targets", options.arp_all_targets),
        ("updelay", _in_units(options.up_delay, 1)),
        ("downdelay", _in_units(options.down_delay, 1)),
        ("fail_over_mac", options.fail_over_mac_policy),
        ("num_grat_arp", options.gratuitous_arp),
        ("num_unsol_na", options.gratuitous_arp),
        ("packets_per_slave", options.packets_per_member),
        ("primary_reselect", options.primary_reselect_policy),
        ("resend_igmp", options.resend_igmp),
        ("lp_interval", options.learn_packet_interval),
    ]


def _bridge(options: BridgeParameters) -> Pairs:
    return [
        ("ageing-time", _in_units(options.ageing_time, 1000)),
        ("priority", options.priority),
        ("forward-delay", _in_units(options.forward_delay, 1000)),
        ("hello-time", _in_units(options.hello_time, 1000)),
        ("max-age", _in_units(options.max_age, 1000)),
        ("stp", options.stp),
    ]


def _version(address: str) -> int:
    return 6 if ":" in address else 4


def _method(device: Device, version: int, has_addresses: bool) -> str:
    if version == 4:
        idle = "link-local" if "ipv4" in (device.link_local or ()) else "disabled"
        return "auto" if device.dhcp4 else "manual" if has_addresses else idle
    if device.dhcp6 or device.accept_ra:
        return "dhcp" if device.accept_ra is False else "auto"
    if has_addresses:
        return "manual"
    if device.link_local is not None and "ipv6" not in device.link_local:
        return "disabled"
    return "link-local" if device.accept_ra is False else "ignore"  # The kernel follows routers.


def _ip(device: Device, version: int) -> Pairs:
    addresses = [each for each in device.addresses if _version(each) == version]
    method = _method(device, version, bool(addresses))
    servers = [each for each in device.nameservers.addresses if _version(each) == version]
    routes = [each for each in device.routes if _version(each.destination) == version]
    gateway = device.gateway4 if version == 4 else device.gateway6
    if method == "ignore" and (routes or gateway):
        method = "auto"
    if method not in ("auto", "dhcp", "manual"):
        return [("method", method)]  # NetworkManager refuses a profile with more than this.
    if gateway and not addresses:  # It takes a gateway only beside a static address.
        routes, gateway = [Route("default", gateway), *routes], None
    pairs: Pairs = [
        ("method", method),
        *((f"address{number}", each) for number, each in enumerate(addresses, 1)),
        ("gateway", gateway),
        ("dns", "".join(f"{each};" for each in servers)),
        ("dns-search", "".join(f"{each};" for each in device.nameservers.search)),
    ]
    for number, route in enumerate(routes, 1):
        pairs += _route(f"route{number}", route)
    rules = [r for r in device.routing_policy if _version(r.source or r.to or "") == version]
    pairs += [(f"routing-rule{n}", _rule(rule, n)) for n, rule in enumerate(rules, 1)]
    if version == 6:
        # A cloud that assigns an address by SLAAC lets only the one made from the MAC through.
        pairs += [("addr-gen-mode", when(method != "manual", "eui64")), ("mtu", device.ipv6_mtu)]
        pairs.append(("ip6-privacy", 2 if device.ipv6_privacy else 0))
    return pairs + (_dhcp(device, version) if method != "manual" else [])


def _route(key: str, route: Route) -> Pairs:
    via = route.via or ("" if route.metric is None else "::" if ":" in route.to else "0.0.0.0")
    parts = (route.destination, via, "" if route.metric is None else str(route.metric))
    options = {
        "onlink": when(route.on_link, "true"),
        "mtu": route.mtu,
        "table": route.table,
        "src": route.source,
        "type": when(route.type != "unicast", route.type),
        "scope": when(route.scope == "host" and ":" not in route.to, 254),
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
