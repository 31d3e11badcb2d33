"""Rendering for systemd-networkd, and the .link files that udev reads under either manager."""

from collections.abc import Mapping

from ebc_apply.network import ini
from ebc_apply.network.ini import Pairs, Section, when
from ebc_apply.network.links import Link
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

PREFIX = network_files.NETWORKD_PREFIX
_DHCP_METRIC = 100
_ACTIVATION = {"manual": "manual", "off": "always-down"}
# A .link file takes the place of systemd's default one, which names links by this policy.
_NAME_POLICY = "keep kernel database onboard slot path"
# From 1.1 on, netplan's 10-netplan.conf has the wait cover only its own links, or skips it.
WAIT_FOR_ALL_LINKS = {
    f"{network_files.WAIT_PREFIX}links.conf": f"""{network_files.HEADER}[Unit]
ConditionPathIsSymbolicLink=

[Service]
ExecStart=/usr/lib/systemd/systemd-networkd-wait-online
"""
}


def render(network: NetworkConfig, found: Mapping[str, Link]) -> dict[str, str]:
    """Return the text of each file, by path. `found` has the link that a key is for."""
    files = link_files(network, found)
    masters = network.masters()
    carried: dict[str, list[str]] = {}
    for key, vlan in network.vlans.items():
        carried.setdefault(vlan.link, []).append(key)
    for kind, key, device in network.devices():
        if not isinstance(device, Ethernet):
            files[f"{PREFIX}{key}.netdev"] = ini.text(_netdev(kind, key, device))
        joins, port = _membership(key, masters.get(key), network)
        joins += [("VLAN", name) for name in carried.get(key, ())]
        sections = [
            ("Match", _match(key, device)),
            ("Link", _link(device)),
            ("Network", _addressing(device, is_member=key in masters) + joins),
            ("Bridge", port),
            ("IPoIB", [("Mode", getattr(device, "infiniband_mode", None))]),
            *(_address(each) for each in device.addresses if isinstance(each, dict)),
            *map(_route, device.routes),
            *map(_rule, device.routing_policy),
            *_dhcp(device),
            ("IPv6AcceptRA", _routers(device)),
        ]
        files[f"{PREFIX}{key}.network"] = ini.text(sections)
    return files


def link_files(network: NetworkConfig, found: Mapping[str, Link]) -> dict[str, str]:
    files = {}
    for key, device in network.ethernets.items():
        if device.set_name or device.wakeonlan:
            match = device.match or Match(name=key)
            if match.name and key in found and found[key].driver and not device.macaddress:
                match = Match(found[key].mac)  # udev knows only the kernel's name, such as eth0.
            link: Pairs = [
                ("Name", device.set_name),
                ("NamePolicy", when(not device.set_name, _NAME_POLICY)),
                ("WakeOnLan", "magic" if device.wakeonlan else "off"),
                ("MTUBytes", device.mtu),
            ]
            found_by = [*_hardware(match), ("OriginalName", match.name)]
            files[f"{PREFIX}{key}.link"] = ini.text([("Match", found_by), ("Link", link)])
    return files


def _hardware(match: Match) -> Pairs:
    # Not MACAddress=, which a bond and its VLANs share with the link.
    return [("Driver", " ".join(match.drivers)), ("PermanentMACAddress", match.macaddress)]


def _match(key: str, device: Device) -> Pairs:
    if isinstance(device, Ethernet) and device.match:
        return [*_hardware(device.match), ("Name", device.set_name or device.match.name)]
    return [("Name", key)]


def _link(device: Device) -> Pairs:
    return [
        ("ActivationPolicy", _ACTIVATION.get(device.activation_mode or "")),
        ("RequiredForOnline", when(device.optional or device.activation_mode, "no")),
        ("MTUBytes", device.mtu),
        ("MACAddress", device.macaddress),
    ]


def _families(ipv4: bool, ipv6: bool) -> str | None:
    return "yes" if ipv4 and ipv6 else "ipv4" if ipv4 else "ipv6" if ipv6 else None


def _addressing(device: Device, is_member: bool) -> Pairs:
    local = ["ipv6"] if device.link_local is None else device.link_local
    link_local = None if is_member else _families("ipv4" in local, "ipv6" in local)
    needs_no_carrier = device.ignore_carrier or not isinstance(device, Ethernet)
    return [
        ("DHCP", _families(device.dhcp4, device.dhcp6)),
        ("LinkLocalAddressing", link_local or "no"),
        *(("Address", address) for address in device.addresses if isinstance(address, str)),
        ("IPv6AcceptRA", {True: "yes", False: "no", None: None}[device.accept_ra]),
        ("IPv6PrivacyExtensions", when(device.ipv6_privacy, "yes")),
        ("Gateway", device.gateway4),
        ("Gateway", device.gateway6),
        *(("DNS", address) for address in device.nameservers.addresses),
        ("Domains", " ".join(device.nameservers.search)),
        ("IPv6MTUBytes", device.ipv6_mtu),
        ("ConfigureWithoutCarrier", when(needs_no_carrier, "yes")),
        ("KeepConfiguration", when(device.critical, "yes")),
    ]


def _address(given: Mapping[str, Mapping[str, object]]) -> Section:
    ((address, options),) = given.items()
    return "Address", [
        ("Address", address),
        ("PreferredLifetime", options.get("lifetime")),
        ("Label", options.get("label")),
    ]


def _membership(key: str, master: str | None, network: NetworkConfig) -> tuple[Pairs, Pairs]:
    """The keys for [Network], and those for [Bridge]."""
    if master is None:
        return [], []
    if bond := network.bonds.get(master):
        return [("Bond", master), ("PrimarySlave", when(bond.parameters.primary == key, True))], []
    options = network.bridges[master].parameters or BridgeParameters()
    port: Pairs = [
        ("Cost", options.path_cost.get(key)),
        ("Priority", options.port_priority.get(key)),
    ]
    return [("Bridge", master)], port


def _route(route: Route) -> Section:
    scope = route.scope or when(route.via is None and route.type == "unicast", "link")
    return "Route", [
        ("Destination", route.destination),
        ("Gateway", route.via),
        ("PreferredSource", route.source),
        ("Scope", when(scope != "global", scope)),
        ("Type", when(route.type != "unicast", route.type)),
        ("GatewayOnLink", when(route.on_link, True)),
        ("Metric", route.metric),
        ("Table", route.table),
        ("MTUBytes", route.mtu),
        ("TCPAdvertisedMaximumSegmentSize", route.advertised_mss),
        ("InitialCongestionWindow", route.congestion_window),
        ("InitialAdvertisedReceiveWindow", route.advertised_receive_window),
    ]


def _rule(rule: RoutingRule) -> Section:
    return "RoutingPolicyRule", [
        ("From", rule.source),
        ("To", rule.to),
        ("Table", rule.table),
        ("Priority", rule.priority),
        ("FirewallMark", rule.mark),
        ("TypeOfService", rule.type_of_service),
    ]


def _dhcp(device: Device) -> list[Section]:
    if not (device.dhcp4 or device.dhcp6):
        return []
    six = device.dhcp6_overrides
    given = device.dhcp4_overrides if device.dhcp4 else six
    shared: Pairs = [
        ("ClientIdentifier", when(device.dhcp_identifier == "mac", "mac")),
        ("RouteMetric", _DHCP_METRIC if given.route_metric is None else given.route_metric),
        ("UseMTU", given.use_mtu),
        ("UseRoutes", when(not given.use_routes, False)),
        ("UseDNS", when(not given.use_dns, False)),
        ("UseDomains", given.use_domains),
        ("UseNTP", when(not given.use_ntp, False)),
        ("SendHostname", when(not given.send_hostname, False)),
        ("UseHostname", when(not given.use_hostname, False)),
        ("Hostname", given.hostname),
    ]
    own: Pairs = [
        ("UseDNS", six.use_dns),
        ("UseDomains", six.use_domains or when(given.use_domains, False)),
        ("UseNTP", six.use_ntp),
        ("UseHostname", six.use_hostname),
        ("SendHostname", when(six.send_hostname != given.send_hostname, six.send_hostname)),
        ("Hostname", six.hostname),
    ]
    own = own if device.dhcp6 and six != given else []
    # DHCPv6 otherwise starts only when a router says so.
    own.append(("WithoutRA", when(device.dhcp6 and device.accept_ra is False, "solicit")))
    return [("DHCP", shared), ("DHCPv6", own)]


def _routers(device: Device) -> Pairs:
    """Return the options for router advertisements, which give IPv6 its routes and its MTU."""
    six, token = device.dhcp6_overrides, device.ipv6_address_token
    is_private = device.ipv6_address_generation == "stable-privacy"
    return [
        ("Token", f"static:{token}" if token else when(is_private, "prefixstable")),
        ("RouteMetric", six.route_metric),
        ("UseGateway", when(not six.use_routes, False)),
        ("UseRoutePrefix", when(not six.use_routes, False)),
        ("UseMTU", when(not six.use_mtu, False)),
    ]


def without_effect(network: NetworkConfig) -> list[tuple[str, ...]]:
    """Return the paths of the keys that systemd-networkd passes over on a bond's member."""
    members = {key for bond in network.bonds.values() for key in bond.interfaces}
    return [
        (kind, key, name)
        for kind, key, device in network.devices()
        for name in ("dhcp4", "dhcp6", "addresses", "routes", "gateway4", "gateway6")
        if key in members and getattr(device, name)
    ]


def _netdev(kind: str, key: str, device: Device) -> list[Section]:
    common: Pairs = [
        ("Name", key),
        ("MACAddress", device.macaddress),
        ("MTUBytes", device.mtu),
        ("Kind", kind.removesuffix("s")),
    ]
    sections = [("NetDev", common)]
    if isinstance(device, Vlan):
        sections.append(("VLAN", [("Id", device.id)]))
    elif isinstance(device, Bond):
        sections.append(("Bond", _bond(device.parameters)))
    elif isinstance(device, Bridge) and device.parameters:
        sections.append(("Bridge", _bridge(device.parameters)))
    return sections


def _bond(options: BondParameters) -> Pairs:
    def in_milliseconds(time: int | str | None) -> object:
        return f"{time}ms" if str(time).isdigit() else time

    return [
        ("Mode", options.mode),
        ("LACPTransmitRate", options.lacp_rate),
        ("MIIMonitorSec", in_milliseconds(options.mii_monitor_interval)),
        ("MinLinks", options.min_links),
        ("TransmitHashPolicy", options.transmit_hash_policy),
        ("AdSelect", options.ad_select),
        ("AllSlavesActive", when(options.all_members_active, 1)),
        ("ARPIntervalSec", in_milliseconds(options.arp_interval)),
        ("ARPIPTargets", " ".join(options.arp_ip_targets)),
        ("ARPValidate", options.arp_validate),
        ("ARPAllTargets", options.arp_all_targets),
        ("UpDelaySec", in_milliseconds(options.up_delay)),
        ("DownDelaySec", in_milliseconds(options.down_delay)),
        ("FailOverMACPolicy", options.fail_over_mac_policy),
        ("GratuitousARP", options.gratuitous_arp),
        ("PacketsPerSlave", options.packets_per_member),
        ("PrimaryReselectPolicy", options.primary_reselect_policy),
        ("ResendIGMP", options.resend_igmp),
        ("LearnPacketIntervalSec", options.learn_packet_interval),
    ]


def _bridge(options: BridgeParameters) -> Pairs:
    return [
        ("AgeingTimeSec", options.ageing_time),
        ("Priority", options.priority),
        ("ForwardDelaySec", options.forward_delay),
        ("HelloTimeSec", options.hello_time),
        ("MaxAgeSec", options.max_age),
        ("STP", options.stp),
    ]
