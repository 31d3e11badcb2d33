"""cloud-init's version 1, a list of typed items, as version 2 with text for values."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress

from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, dotted
from ebc_core.userdata.formats.network.fields import Fields, Warn

_MOST_SHARED = 64  # Each is copied to every link.
_KINDS = {
    "physical": "ethernets",
    "infiniband": "ethernets",
    "bond": "bonds",
    "vlan": "vlans",
    "bridge": "bridges",
}
_AUTOMATIC_SUBNETS = {
    "dhcp": ("dhcp4",),
    "dhcp4": ("dhcp4",),
    "dhcp6": ("dhcp6",),
    "ipv6_slaac": ("accept-ra",),
    "ipv6_dhcpv6-stateless": ("dhcp6", "accept-ra"),
    "ipv6_dhcpv6-stateful": ("dhcp6", "accept-ra"),
    "manual": (),
}
# The kernel's names, each of which may have `bond-` or `bridge_` in front, and netplan's.
_BOND_OPTIONS = {
    "ad_select": "ad-select",
    "all_slaves_active": "all-members-active",
    "arp_all_targets": "arp-all-targets",
    "arp_interval": "arp-interval",
    "arp_validate": "arp-validate",
    "downdelay": "down-delay",
    "fail_over_mac": "fail-over-mac-policy",
    "lacp_rate": "lacp-rate",
    "lp_interval": "learn-packet-interval",
    "miimon": "mii-monitor-interval",
    "min_links": "min-links",
    "mode": "mode",
    "num_grat_arp": "gratuitous-arp",
    "packets_per_slave": "packets-per-member",
    "primary": "primary",
    "primary_reselect": "primary-reselect-policy",
    "resend_igmp": "resend-igmp",
    "updelay": "up-delay",
    "xmit_hash_policy": "transmit-hash-policy",
}
_BRIDGE_OPTIONS = {
    "ageing": "ageing-time",
    "bridgeprio": "priority",
    "fd": "forward-delay",
    "hello": "hello-time",
    "maxage": "max-age",
    "stp": "stp",
}
# The kernel takes a number for these too.
_NUMBERED = {
    "mode": (
        *("balance-rr", "active-backup", "balance-xor", "broadcast"),
        *("802.3ad", "balance-tlb", "balance-alb"),
    ),
    "lacp-rate": ("slow", "fast"),
    "transmit-hash-policy": ("layer2", "layer3+4", "layer2+3", "encap2+3", "encap3+4"),
}


def translate(given: Table, warn: Warn) -> Table:
    """A physical item with `id` and no `name` keeps the name that the machine has for it."""
    document = Fields(given, ("network",))
    network: Table = {}
    links: dict[str, Table] = {}
    resolvers, routes = [], []
    for item in document.tables("config"):
        if (kind := item.required("type")) == "nameserver":
            resolvers.append((item.text("interface"), item.words("address"), item.words("search")))
        elif kind == "route":
            routes.append(_route(item))
        elif kind in _KINDS:
            key, link = _link(kind, item, warn)
            if links.setdefault(key, link) is not link:
                raise Failure(f"{dotted(item.path)} has the name of an earlier item; rename one")
            network.setdefault(_KINDS[kind], {})[key] = link
        elif kind == "loopback":
            continue
        else:
            known = ", ".join([*_KINDS, "nameserver", "route"])
            raise Failure(f"{dotted((*item.path, 'type'))} must be one of {known}")
        item.warn_of_the_rest(warn)
    document.warn_of_the_rest(warn, "version")
    for bond in network.get("bonds", {}).values():
        for member in bond["interfaces"]:  # As in cloud-init, a member needs no item of its own.
            if member not in links:
                links[member] = network.setdefault("ethernets", {})[member] = {}
    _share_resolvers(resolvers, links, warn)
    _share_routes(routes, links.values(), warn)
    return network


def _link(kind: str, item: Fields, warn: Warn) -> tuple[str, Table]:
    name, other_name, mac = item.text("name"), item.text("id"), item.text("mac_address")
    if not (key := name or other_name):
        raise Failure(f"{dotted(item.path)} needs name")
    link: Table = {"mtu": item.text("mtu"), "accept-ra": item.text("accept_ra")}
    if _KINDS[kind] == "ethernets":
        link["wakeonlan"] = item.text("wakeonlan")
        if mac:
            link |= {"match": {"macaddress": mac.lower()}, "set-name": name}
    else:
        link["macaddress"] = mac and mac.lower()
    if kind == "vlan":
        link |= {"id": item.required("vlan_id"), "link": item.required("vlan_link")}
    elif kind in ("bond", "bridge"):
        options = item.table("params")
        link["interfaces"] = item.words(f"{kind}_interfaces")
        link["parameters"] = (_bond if kind == "bond" else _bridge)(options) or None
        options.warn_of_the_rest(warn, "bond_slaves", "bridge_ports")
    for subnet in item.tables("subnets"):
        _add_subnet(link, subnet, warn)
    return key, link


def _bond(options: Fields) -> Table:
    found: Table = {}
    for theirs, ours in _BOND_OPTIONS.items():
        if value := options.text(f"bond_{theirs}", theirs):
            by_number = {str(number): name for number, name in enumerate(_NUMBERED.get(ours, ()))}
            found[ours] = by_number.get(value, value)
    if targets := options.words("bond_arp_ip_target") + options.words("arp_ip_target"):
        found["arp-ip-targets"] = targets
    return found


def _bridge(options: Fields) -> Table:
    pairs = ((ours, options.text(f"bridge_{key}", key)) for key, ours in _BRIDGE_OPTIONS.items())
    found: Table = {key: value for key, value in pairs if value}
    for theirs, ours in (("bridge_pathcost", "path-cost"), ("bridge_portprio", "port-priority")):
        if len(words := options.words(theirs)) % 2:
            raise Failure(f"{dotted((*options.path, theirs))} must have items like `eth0 50`")
        if words:
            found[ours] = dict(zip(words[::2], words[1::2], strict=True))
    return found and {"stp": "off"} | found


def _add_subnet(link: Table, subnet: Fields, warn: Warn) -> None:
    kind, metric = subnet.required("type"), subnet.text("metric")
    if kind in ("static", "static6"):
        address = _with_prefix(subnet.required("address"), subnet, usual=(24, 64))
        link.setdefault("addresses", []).append(address)
    elif kind not in _AUTOMATIC_SUBNETS:
        known = ", ".join(["static", "static6", *_AUTOMATIC_SUBNETS])
        raise Failure(f"{dotted((*subnet.path, 'type'))} must be one of {known}")
    for key in _AUTOMATIC_SUBNETS.get(kind, ()):
        link[key] = link.get(key) or "true"
        if metric and key.startswith("dhcp"):
            link[f"{key}-overrides"] = {"route-metric": metric}
    if subnet.text("control") not in (None, "auto") or kind == "manual":
        link["optional"] = "true"
    if gateway := subnet.text("gateway"):
        link.setdefault("routes", []).append({"to": "default", "via": gateway, "metric": metric})
    for route in subnet.tables("routes"):
        link.setdefault("routes", []).append(_route(route))
        route.warn_of_the_rest(warn)
    _add_resolvers(link, subnet.words("dns_nameservers"), subnet.words("dns_search"))
    subnet.warn_of_the_rest(warn, "ipv4", "ipv6", "broadcast", "network")


def _with_prefix(address: str, fields: Fields, usual: tuple[int, int]) -> str:
    """`usual` has the lengths, for IPv4 and IPv6, of an address that is given without one."""
    address, _, own = address.partition("/")
    beside = fields.text("netmask", "prefix")
    if not (length := own or beside):
        is_everything = address in ("0.0.0.0", "::")
        return f"{address}/{0 if is_everything else usual[':' in address]}"
    with suppress(ValueError):
        mask = ipaddress.ip_address(length)
        if "01" not in (bits := f"{int(mask):0{mask.max_prefixlen}b}"):
            length = str(bits.count("1"))
    return f"{address}/{length}"


def _route(fields: Fields) -> Table:
    to, via = fields.required("destination", "network"), fields.text("gateway")
    return {
        "to": to if to == "default" else _with_prefix(to, fields, usual=(32, 128)),
        "via": None if via in ("0.0.0.0", "::") else via,
        "metric": fields.text("metric"),
    }


def _add_resolvers(link: Table, addresses: list[str], search: list[str]) -> None:
    """They are kept as keys, without repeats, until `_share_resolvers` makes lists of them."""
    for key, items in (("addresses", addresses), ("search", search)):
        if items:
            link.setdefault("nameservers", {}).setdefault(key, {}).update(dict.fromkeys(items))


def _has_addresses(link: Table) -> bool:
    return any(link.get(key) for key in ("addresses", "dhcp4", "dhcp6"))


def _share_resolvers(
    resolvers: list[tuple[str | None, list[str], list[str]]], links: dict[str, Table], warn: Warn
) -> None:
    """Version 2 has DNS only on links. Static ones get it, since DHCP brings its own."""
    shared: Table = {}
    for name, addresses, search in resolvers:
        if name is not None and name not in links:
            raise Failure("the interface of a nameserver item must be the name of another item")
        _add_resolvers(shared if name is None else links[name], addresses, search)
    if sum(map(len, shared.get("nameservers", {}).values())) > _MOST_SHARED:
        raise Failure(f"the nameserver items have over {_MOST_SHARED} addresses and domains")
    usable = [link for link in links.values() if _has_addresses(link)]
    if shared and not usable:
        warn("the nameserver item has no effect, since no link has an address")
    for link in [link for link in usable if link.get("addresses")] or usable[:1]:
        link["nameservers"] = shared.get("nameservers", {}) | link.get("nameservers", {})
    for link in links.values():
        link["nameservers"] = {k: list(v) for k, v in link.get("nameservers", {}).items()} or None


def _share_routes(routes: list[Table], links: Iterable[Table], warn: Warn) -> None:
    """Version 2 has routes only on links. Each goes to the link whose subnet has its gateway."""
    usable = [link for link in links if _has_addresses(link)]
    subnets: dict[tuple[int, int], dict[int, Table]] = {}  # By mask, so that lookups stay few.
    for link in usable if routes else ():
        for address in link.get("addresses", ()):
            with suppress(ValueError):
                subnet = ipaddress.ip_interface(address).network
                starts = subnets.setdefault((subnet.version, int(subnet.netmask)), {})
                starts.setdefault(int(subnet.network_address), link)
    otherwise = next((link for link in usable if link.get("dhcp4")), usable[0] if usable else None)
    for route in routes:
        found = []
        with suppress(ValueError):
            gateway = ipaddress.ip_address(route["via"] or "")
            masks = (each for each in subnets if each[0] == gateway.version)
            found = [subnets[each].get(int(gateway) & each[1]) for each in masks]
        if owner := next(filter(None, found), otherwise):
            owner.setdefault("routes", []).append(route)
        else:
            warn("a route item has no effect, since no link has an address")
