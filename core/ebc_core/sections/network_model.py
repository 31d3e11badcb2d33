"""`provision.network`: netplan's version 2, under its own key names, and two keys of ours."""

import ipaddress
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Annotated, Any, Literal

from msgspec import Meta, field, to_builtins
from msgspec.structs import replace

from ebc_core.schema.base import Closed, convert, matching
from ebc_core.settings.network_layers import KINDS, WIRED_KINDS

DeviceId = Annotated[
    str, matching(r"(?a:\w[\w.:@+-]{0,99})", "a name of up to 100 letters, digits, dots, _ and -")
]
InterfaceName = Annotated[
    str,
    matching(r"(?a:(?!\d+$)\w[\w.@+-]{0,14})", "a name of up to 15 letters, digits, dots, _ and -"),
]
Glob = Annotated[
    str, matching(r"(?a:[\w*?\[][\w.:@+*?\[\]-]{0,99})", "a name, or a pattern such as en*")
]
Mac = Annotated[
    str,
    matching(
        r"[0-9A-Fa-f]{2}(?::[0-9A-Fa-f]{2}){5}(?:(?::[0-9A-Fa-f]{2}){14})?",
        "a MAC address such as 52:54:00:12:34:56",
    ),
]
Renderer = Literal["networkd", "NetworkManager"]
Raw = dict[str, Any]  # A table that netplan checks, or a struct that is loaded late.
Domain = Annotated[str, matching(r"(?a:~?[\w.-]{1,253})", "one DNS name, such as example.com")]
Number = Annotated[int, Meta(ge=0, le=2**32 - 1, description="from 0 to 4294967295")]
Byte = Annotated[int, Meta(ge=0, le=255, description="from 0 to 255")]
Short = Annotated[int, Meta(ge=0, le=65535, description="from 0 to 65535")]
Mtu = Annotated[int, Meta(ge=68, le=65536, description="bytes, from 68 to 65536")]
Time = Number | Annotated[str, matching(r"[0-9]{1,9}(?:ms|s)?", "a time such as 100ms or 2s")]


class Match(Closed, frozen=True):
    """Which links an entry is for. All the keys that are given must hold."""

    macaddress: Mac | None = None
    """The link's permanent MAC address."""
    name: Glob | None = None
    """The link's name, or a pattern."""
    driver: Glob | list[Glob] | None = None
    """The name of the link's kernel driver, or a pattern, or a list of those."""

    @property
    def drivers(self) -> list[str]:
        return [self.driver] if isinstance(self.driver, str) else self.driver or []


class Nameservers(Closed, frozen=True):
    """DNS for one link."""

    addresses: list[str] = []
    """The servers' IPv4 or IPv6 addresses."""
    search: list[Domain] = []
    """The domains to search."""


class Route(Closed, frozen=True):
    """A static route."""

    to: str
    """The destination with its prefix length, or default."""
    via: str | None = None
    """The gateway. Without one, the destination is on the link."""
    source: str | None = field(name="from", default=None)
    """The preferred source address."""
    on_link: bool = False
    """The gateway is reached directly, though it is outside the link's subnets."""
    metric: Number | None = None
    """Of two routes to one destination, the lower metric wins."""
    table: Number | None = None
    """The routing table's number."""
    mtu: Mtu | None = None
    """The MTU along this route."""
    scope: Literal["global", "link", "host"] | None = None
    """How far away the destination is."""
    type: Literal[
        "unicast",
        "blackhole",
        "unreachable",
        "prohibit",
        "throw",
        "local",
        "anycast",
        "broadcast",
        "multicast",
        "nat",
        "xresolve",
    ] = "unicast"
    """What happens to a packet that takes the route."""
    advertised_mss: Number | None = None
    """The largest TCP segment to ask for, in bytes."""
    congestion_window: Number | None = None
    """TCP's first congestion window, in segments."""
    advertised_receive_window: Number | None = None
    """TCP's first receive window, in segments."""

    @property
    def destination(self) -> str:
        """The network, with its length. The managers disagree on one that is given without."""
        if self.to != "default":
            return str(ipaddress.ip_network(self.to, strict=False))
        return "::/0" if ":" in (self.via or self.source or "") else "0.0.0.0/0"


class RoutingRule(Closed, frozen=True):
    """A rule that chooses a routing table."""

    source: str | None = field(name="from", default=None)
    """The packets' source network."""
    to: str | None = None
    """The packets' destination network."""
    table: Number | None = None
    """The table to use."""
    priority: Number | None = None
    """Rules with lower numbers are tried first."""
    mark: Number | None = None
    """The packets' firewall mark."""
    type_of_service: Byte | None = None
    """The packets' type of service."""


class DhcpOverrides(Closed, frozen=True):
    """What to take from a DHCP server, and what to tell it."""

    use_dns: bool = True
    """Take its DNS servers."""
    use_domains: bool | Literal["route"] | None = None
    """Take its domain for searches or, with route, only for routing queries."""
    use_hostname: bool = True
    """Take its host name."""
    use_mtu: bool = True
    """Take its MTU."""
    use_ntp: bool = True
    """Take its time servers."""
    use_routes: bool = True
    """Take its routes."""
    route_metric: Number | None = None
    """The metric of its routes."""
    send_hostname: bool = True
    """Tell it the host name."""
    hostname: Domain | None = None
    """The name to tell it, if not the machine's."""


class Device(Closed, frozen=True):
    """What every kind of link can have."""

    dhcp4: bool = False
    """Use DHCP for IPv4."""
    dhcp6: bool = False
    """Use DHCP for IPv6."""
    dhcp4_overrides: DhcpOverrides = DhcpOverrides()
    """Options for DHCP over IPv4."""
    dhcp6_overrides: DhcpOverrides = DhcpOverrides()
    """Options for DHCP over IPv6."""
    dhcp_identifier: Literal["mac", "duid"] | None = None
    """How the machine identifies itself to an IPv4 DHCP server."""
    critical: bool = False
    """Keep the addresses when systemd-networkd restarts or a lease ends."""
    accept_ra: bool | None = None
    """Whether IPv6 router advertisements are followed."""
    ipv6_privacy: bool = False
    """Use temporary IPv6 addresses."""
    ipv6_mtu: Mtu | None = None
    """A smaller MTU for IPv6."""
    link_local: list[Literal["ipv4", "ipv6"]] | None = None
    """The families that get a link-local address. The default is ipv6."""
    addresses: list[str | dict[str, Raw]] = []
    """Static addresses, such as 192.0.2.7/24. As a key, one can have a label and a lifetime."""
    gateway4: str | None = None
    """The default gateway for IPv4."""
    gateway6: str | None = None
    """The default gateway for IPv6."""
    nameservers: Nameservers = Nameservers()
    """DNS servers and search domains."""
    routes: list[Route] = []
    """Static routes."""
    routing_policy: list[RoutingRule] = []
    """Rules that choose a routing table."""
    macaddress: str | None = None
    """A MAC address to give the link. To find a link by its address, use match.macaddress."""
    mtu: Mtu | None = None
    """The largest packet, in bytes."""
    optional: bool = False
    """The boot does not wait for this link, and it may be missing."""
    ignore_carrier: bool = False
    """Configure the link even while it has no carrier."""
    activation_mode: Literal["manual", "off"] | None = None
    """Leave the link down until someone brings it up or, with off, keep it down."""
    ipv6_address_generation: Literal["eui64", "stable-privacy"] | None = None
    """How the SLAAC address is made. The default is eui64, from the MAC address."""
    ipv6_address_token: str | None = None
    """The end of the SLAAC address, such as ::7."""
    renderer: Literal[Renderer, "sriov"] | None = None
    """A manager for this link alone. Needs netplan."""
    ra_overrides: Raw | None = None
    """What to take from router advertisements. Needs netplan."""
    optional_addresses: list[str] | None = None
    """The kinds of address that the boot does not wait for. Needs netplan."""
    hairpin: bool | None = None
    """A bridge may send a frame back through this port. Needs netplan."""
    port_mac_learning: bool | None = None
    """A bridge learns MAC addresses on this port. Needs netplan."""
    neigh_suppress: bool | None = None
    """A bridge answers ARP and neighbour discovery for this port. Needs netplan."""
    networkmanager: Raw | None = None
    """NetworkManager's own settings. Needs netplan."""
    openvswitch: Raw | None = None
    """Open vSwitch's settings. Needs netplan."""

    @property
    def cidrs(self) -> list[str]:
        """The static addresses, without their options."""
        return [x if isinstance(x, str) else next(iter(x), "") for x in self.addresses]


class Physical(Device, frozen=True):
    """What a link can have if it is hardware."""

    match: Match | None = None
    """How to find the link. Without this, the entry's key is the link's name."""
    set_name: InterfaceName | None = None
    """A new name for the link that match finds."""
    wakeonlan: bool = False
    """Wake the machine on a magic packet."""
    wakeonwlan: list[str] | None = None
    """The wireless events that wake the machine. Needs netplan."""
    emit_lldp: bool | None = None
    """Send LLDP packets. Needs netplan."""
    receive_checksum_offload: bool | None = None
    """The hardware checks checksums. Needs netplan."""
    transmit_checksum_offload: bool | None = None
    """The hardware computes checksums. Needs netplan."""
    tcp_segmentation_offload: bool | None = None
    """The hardware splits TCP over IPv4. Needs netplan."""
    tcp6_segmentation_offload: bool | None = None
    """The hardware splits TCP over IPv6. Needs netplan."""
    generic_segmentation_offload: bool | None = None
    """The kernel splits packets as late as it can. Needs netplan."""
    generic_receive_offload: bool | None = None
    """The kernel joins the packets that it receives. Needs netplan."""
    large_receive_offload: bool | None = None
    """The hardware joins the packets that it receives. Needs netplan."""


class Ethernet(Physical, frozen=True):
    """A wired link."""

    infiniband_mode: Literal["datagram", "connected"] | None = None
    """The mode of an InfiniBand link."""
    auth: Raw | None = None
    """The login for 802.1X. Needs netplan."""
    link: DeviceId | None = None
    """The key of the physical function, if this is an SR-IOV virtual function. Needs netplan."""
    virtual_function_count: Number | None = None
    """How many virtual functions to make. Needs netplan."""
    embedded_switch_mode: Literal["switchdev", "legacy"] | None = None
    """The mode of the card's own switch. Needs netplan."""
    delay_virtual_functions_rebind: bool | None = None
    """Bind the virtual functions to their driver late. Needs netplan."""


class BondParameters(Closed, frozen=True):
    """The options of Linux's bonding driver. A time without a unit is in milliseconds."""

    mode: (
        Literal[
            "balance-rr",
            "active-backup",
            "balance-xor",
            "broadcast",
            "802.3ad",
            "balance-tlb",
            "balance-alb",
            "balance-tcp",
            "balance-slb",
        ]
        | None
    ) = None
    """How the members share the traffic. The default is balance-rr. The last two need netplan."""
    lacp_rate: Literal["slow", "fast"] | None = None
    """How often the partner is asked for LACP packets."""
    mii_monitor_interval: Time | None = None
    """How often the members' carriers are checked."""
    min_links: Number | None = None
    """How many members must be up for the bond to be."""
    transmit_hash_policy: (
        Literal["layer2", "layer2+3", "layer3+4", "encap2+3", "encap3+4"] | None
    ) = None
    """Which headers choose the member for a packet."""
    ad_select: Literal["stable", "bandwidth", "count"] | None = None
    """How 802.3ad chooses an aggregator."""
    all_members_active: bool | None = None
    """Deliver the frames that arrive on inactive members."""
    arp_interval: Time | None = None
    """How often the ARP targets are probed."""
    arp_ip_targets: list[str] = []
    """The IPv4 addresses to probe."""
    arp_validate: Literal["none", "active", "backup", "all"] | None = None
    """On which members ARP replies are validated."""
    arp_all_targets: Literal["any", "all"] | None = None
    """How many targets must answer."""
    up_delay: Time | None = None
    """The wait before a recovered member is used."""
    down_delay: Time | None = None
    """The wait before a failed member is given up."""
    fail_over_mac_policy: Literal["none", "active", "follow"] | None = None
    """What happens to MAC addresses at a failover."""
    gratuitous_arp: Byte | None = None
    """How many announcements follow a failover."""
    packets_per_member: Short | None = None
    """In balance-rr, how many packets go through a member in turn."""
    primary_reselect_policy: Literal["always", "better", "failure"] | None = None
    """When a recovered primary takes over again."""
    resend_igmp: Byte | None = None
    """How many IGMP reports follow a failover."""
    learn_packet_interval: Number | None = None
    """The seconds between learning packets."""
    primary: DeviceId | None = None
    """The member to prefer."""


class Bond(Device, frozen=True):
    """Several links that act as one."""

    interfaces: list[DeviceId] = []
    """The keys of its members."""
    parameters: BondParameters = BondParameters()
    """The bonding driver's options."""


class BridgeParameters(Closed, frozen=True):
    """A bridge's options. A time without a unit is in seconds."""

    stp: bool = True
    """Use the spanning tree protocol."""
    priority: Short | None = None
    """The bridge with the lowest priority becomes the root."""
    ageing_time: Time | None = None
    """How long a MAC address is remembered."""
    forward_delay: Time | None = None
    """How long a port listens, and then learns, before it forwards."""
    hello_time: Time | None = None
    """The time between hello packets."""
    max_age: Time | None = None
    """How long a hello packet counts."""
    path_cost: dict[DeviceId, Short] = {}
    """The cost of each member."""
    port_priority: dict[DeviceId, Annotated[int, Meta(ge=0, le=63, description="0 to 63")]] = {}
    """The priority of each member."""


class Bridge(Device, frozen=True):
    """A software switch."""

    interfaces: list[DeviceId] = []
    """The keys of its members."""
    parameters: BridgeParameters | None = None
    """The bridge's options."""


class Vlan(Device, frozen=True, kw_only=True):
    """Tagged traffic on another link."""

    id: Annotated[int, Meta(ge=0, le=4094, description="from 0 to 4094")]
    """The VLAN's tag."""
    link: DeviceId
    """The key of the link that carries it."""


class NetworkConfig(Closed, frozen=True):
    """The node's links, in netplan's version 2."""

    fallback: bool = False
    """Give a free link DHCP if nothing else gives DHCP or a default route."""
    version: Literal[2] = 2
    """The version of netplan's format."""
    renderer: Renderer | None = None
    """The manager to choose where both are enabled, or neither is."""
    from_platform: bool = True
    """With false, the links that only the platform describes are left out."""
    ethernets: dict[DeviceId, Ethernet] = {}
    """Physical links."""
    bonds: dict[InterfaceName, Bond] = {}
    """Bonds, by name."""
    vlans: dict[InterfaceName, Vlan] = {}
    """VLANs, by name."""
    bridges: dict[InterfaceName, Bridge] = {}
    """Bridges, by name."""
    wifis: dict[DeviceId, Raw] = {}
    """Wi-Fi links, each with `access-points`. They need NetworkManager or netplan."""
    modems: dict[DeviceId, Raw] = {}
    """Mobile broadband. Needs netplan."""
    tunnels: dict[InterfaceName, Raw] = {}
    """WireGuard, VXLAN, GRE and other tunnels. Needs netplan."""
    vrfs: dict[InterfaceName, Raw] = {}
    """Routing domains. Needs netplan."""
    dummy_devices: dict[InterfaceName, Raw] = {}
    """Links that lead nowhere. Needs netplan."""
    virtual_ethernets: dict[InterfaceName, Raw] = {}
    """The ends of veth pairs. Needs netplan."""
    nm_devices: dict[DeviceId, Raw] = {}
    """Profiles that are passed on to NetworkManager. Needs netplan."""
    openvswitch: Raw | None = None
    """Open vSwitch's own settings. Needs netplan."""

    def devices(self) -> Iterator[tuple[str, str, Device]]:
        """Yield the kind, the key and the settings of each link."""
        for kind in KINDS:
            for key, entry in getattr(self, kind.replace("-", "_")).items():
                path = ("settings", "provision", "network", kind, key)
                is_typed = kind in WIRED_KINDS
                yield kind, key, entry if is_typed else convert(entry, struct_of(kind), path)

    def changed(self, devices: Mapping[str, Device | None]) -> "NetworkConfig":
        """Return a copy with these entries replaced, or left out where they are None."""
        kinds: dict[str, Raw] = {kind.replace("-", "_"): {} for kind in KINDS}
        for kind, key, device in self.devices():
            if new := devices.get(key, device):
                kinds[kind.replace("-", "_")][key] = (
                    new if kind in WIRED_KINDS else to_builtins(new)
                )
        return replace(self, **kinds)

    def masters(self) -> dict[str, str]:
        """Return the key of each member's bond or bridge."""
        owners: dict[str, Bond | Bridge] = {**self.bonds, **self.bridges}
        return {member: key for key, owner in owners.items() for member in owner.interfaces}

    def patch_ports(self) -> list[str]:
        """Return the names of Open vSwitch's patch ports, which need no entries."""
        pairs = (self.openvswitch or {}).get("ports")
        lists = [pair for pair in pairs if isinstance(pair, list)] if type(pairs) is list else []
        return [str(name) for pair in lists for name in pair]


def struct_of(kind: str) -> type[Device]:
    """Return the type of the entries of one of the kinds that are not wired."""
    struct: type[Device] = import_module("ebc_core.sections.network_other_kinds").STRUCTS[kind]
    return struct


def lower_links(device: Device) -> list[str]:
    """Return the keys of the links that this one is built on."""
    link: str | None = getattr(device, "link", None)
    return [link] if link else getattr(device, "interfaces", [])
