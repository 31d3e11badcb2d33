"""cloud-init's version 1, a list of typed items, as version 2 with text for values."""

import ipaddress
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from ebc_core.runtime.errors import Failure
from ebc_core.settings.network_layers import KINDS
from ebc_core.settings.tree import Table, dotted
from ebc_core.userdata.formats.network.fields import Fields, Report, Warn

_MOST_SHARED = 64  # Each is copied to every link.
_KINDS = {
    "physical": "ethernets",
    "infiniband": "ethernets",
    "loopback": "ethernets",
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
    "loopback": (),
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
    "num_unsol_na": "gratuitous-arp",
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
    "ad-select": ("stable", "bandwidth", "count"),
    "arp-all-targets": ("any", "all"),
    "arp-validate": ("none", "active", "backup", "all"),
    "fail-over-mac-policy": ("none", "active", "follow"),
    "lacp-rate": ("slow", "fast"),
    "primary-reselect-policy": ("always", "better", "failure"),
    "transmit-hash-policy": ("layer2", "layer3+4", "layer2+3", "encap2+3", "encap3+4"),
}


def translate(given: Table, report: Report) -> Table:
    """A physical item with `id` and no `name` keeps the name that the machine has for it."""
    document = Fields(given, ("network",), report)
    network: Table = {}
    links: dict[str, Table] = {}
    resolvers, routes, bared = [], [], set[str]()
    with document.reading("version"):
        for item in document.tables("config"):
            with item.reading():
                if (kind := item.required("type")) == "nameserver":
                    name = item.text("interface")
                    resolvers.append((name, item.words("address"), item.words("search")))
                elif kind == "route":
                    routes.append(_route(item))
                elif kind in _KINDS:
                    key, link = _link(kind, item, bared)
                    if kind == "loopback" and not _has_addresses(link):
                        continue
                    if links.setdefault(key, link) is not link:
                        raise Failure(f"{dotted(item.path)} has the name of an earlier item")
                    network.setdefault(_KINDS[kind], {})[key] = link
                else:
                    known = ", ".join([*_KINDS, "nameserver", "route"])
                    raise Failure(f"{dotted((*item.path, 'type'))} must be one of {known}")
    links.pop("lo", None)
    _share_resolvers(resolvers, links, report)
    _share_routes(routes, links.values(), report.warn)
    add_lower_links(network)
    leave_out_idle_links(network, bared)
    return network


def entries(network: Table) -> Iterator[tuple[str, str, Table]]:
    """Yield the kind, the key and the table of each entry of a network that may be invalid."""
    for kind in KINDS:
        for key, entry in network[kind].items() if isinstance(network.get(kind), dict) else ():
            if isinstance(entry, dict):
                yield kind, key, entry


def _lower_links(network: Table) -> list[str]:
    given = (each.get("interfaces") or [each.get("link")] for _, _, each in entries(network))
    return [key for keys in given if isinstance(keys, list) for key in keys if type(key) is str]


def add_lower_links(network: Table) -> None:
    """Add an entry for each link that is only named by another. In cloud-init it needs none."""
    known = {key for _, key, _ in entries(network)}
    for key in () if "openvswitch" in network else _lower_links(network):
        if key not in known and isinstance(network.setdefault("ethernets", {}), dict):
            network["ethernets"].setdefault(key, {})


def leave_out_idle_links(network: Table, keys: Collection[str]) -> None:
    """Remove those of these entries that have lost all addresses, since the fallback is better."""
    for key in set(keys) - set(_lower_links(network)):
        if not _has_addresses(network.get("ethernets", {}).get(key, {"dhcp4": True})):
            del network["ethernets"][key]


def _link(kind: str, item: Fields, bared: set[str]) -> tuple[str, Table]:
    """Return the item's key and entry. `bared` gets the key if a subnet is lost."""
    name, other_name = item.text("name"), item.text("id")
    if not (key := name or other_name):
        raise Failure(f"{dotted(item.path)} needs name")
    mac = (item.text("mac_address") or "").lower().replace("-", ":") or None
    link: Table = {"mtu": item.text("mtu"), "accept-ra": item.text("accept_ra")}
    link["critical"] = item.text("keep_configuration")
    if _KINDS[kind] == "ethernets":
        link["wakeonlan"] = item.text("wakeonlan")
        if mac:
            link |= {"match": {"macaddress": mac}, "set-name": name}
    else:
        link["macaddress"] = mac
    if kind == "vlan":
        link |= {"id": item.required("vlan_id"), "link": item.required("vlan_link")}
    elif kind in ("bond", "bridge"):
        with (options := item.table("params")).reading():
            members = options.words("bond_slaves" if kind == "bond" else "bridge_ports")
            members = item.words(f"{kind}_interfaces") + [x for x in members if x != "none"]
            link["interfaces"] = list(dict.fromkeys(members))
            link["parameters"] = (_bond if kind == "bond" else _bridge)(options) or None
            link["macaddress"] = options.text(f"{kind}_hw") or mac
    for subnet in item.tables("subnets"):
        was_bared = key in bared
        bared.add(key)
        with subnet.reading("ipv4", "ipv6"):
            _add_subnet(link, subnet)
            if not was_bared:
                bared.remove(key)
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
            options.report.fault(f"{dotted((*options.path, theirs))} needs items like `eth0 50`")
        elif words:
            found[ours] = dict(zip(words[::2], words[1::2], strict=True))
    return found and {"stp": "off"} | found


def _add_subnet(link: Table, subnet: Fields) -> None:
    kind, metric = subnet.required("type"), subnet.text("metric")
    routes: list[Table] = []
    if kind in ("static", "static6"):
        given = subnet.required("address", "ip_address")
        address = with_prefix(given, subnet.text("prefix", "netmask"))
        link.setdefault("addresses", []).append(address)
        _check_derived(address, subnet)
    elif kind not in _AUTOMATIC_SUBNETS:
        known = ", ".join(["static", "static6", *_AUTOMATIC_SUBNETS])
        raise Failure(f"{dotted((*subnet.path, 'type'))} must be one of {known}")
    for key in (automatic := _AUTOMATIC_SUBNETS.get(kind, ())):
        link[key] = link.get(key) or "true"
        if metric:
            link[f"dhcp{4 if key == 'dhcp4' else 6}-overrides"] = {"route-metric": metric}
    if subnet.text("control") not in (None, "auto") or kind == "manual":
        link["optional"] = "true"
    if peer := subnet.text("pointopoint"):
        routes.append({"to": peer, "scope": "link"})
    if gateway := subnet.text("gateway"):
        routes.append({"to": "default", "via": gateway})
    for route in subnet.tables("routes"):
        with route.reading("type"):
            routes.append(_route(route))
    for each in routes:
        link.setdefault("routes", []).append(each | {"metric": each.get("metric") or metric})
    if metric and not (routes or automatic):
        subnet.has_no_effect("metric")
    _add_resolvers(link, subnet.words("dns_nameservers"), subnet.words("dns_search"))


def _check_derived(address: str, subnet: Fields) -> None:
    """Warn of a broadcast or network address, or a scope, unless the address implies it."""
    implied = {"broadcast": "", "network": "", "scope": "global"}
    with suppress(ValueError):
        network = ipaddress.ip_interface(address).network
        implied |= {"broadcast": str(network.broadcast_address), "network": str(network[0])}
    for key, usual in implied.items():
        if subnet.text(key) not in (None, "+", usual):
            subnet.has_no_effect(key)


def with_prefix(address: str, mask: str | None = None) -> str:
    """Return the address with a length: its own, the mask's, or else cloud-init's 24 or 64."""
    address, _, own = address.partition("/")
    if not (length := own or mask):
        is_everything = address in ("0.0.0.0", "::")
        return f"{address}/{0 if is_everything else 64 if ':' in address else 24}"
    with suppress(ValueError):
        parsed = ipaddress.ip_address(length)
        if "01" not in (bits := f"{int(parsed):0{parsed.max_prefixlen}b}"):
            length = str(bits.count("1"))
    return f"{address}/{length.removeprefix('/')}"


def _route(fields: Fields) -> Table:
    to, via = fields.required("destination", "network"), fields.text("gateway")
    mask = fields.text("prefix", "netmask")
    return {
        "to": to if to == "default" else with_prefix(to, mask),
        "via": None if via in ("0.0.0.0", "::") else via,
        "metric": fields.text("metric"),
        "table": fields.text("table"),
        "on-link": fields.text("onlink", "on_link"),
    }


def _add_resolvers(link: Table, addresses: list[str], search: list[str]) -> None:
    """They are kept as keys, without repeats, until `_share_resolvers` makes lists of them."""
    for key, items in (("addresses", addresses), ("search", search)):
        if items:
            link.setdefault("nameservers", {}).setdefault(key, {}).update(dict.fromkeys(items))


def _has_addresses(link: Table) -> bool:
    follows_routers = str(link.get("accept-ra")).lower() in ("true", "yes", "on", "1")
    return follows_routers or any(link.get(key) for key in ("addresses", "dhcp4", "dhcp6"))


def _share_resolvers(
    resolvers: list[tuple[str | None, list[str], list[str]]],
    links: dict[str, Table],
    report: Report,
) -> None:
    """Version 2 has DNS only on links. Static ones get it, since DHCP brings its own."""
    holder: Table = {}
    for name, addresses, search in resolvers:
        if name is not None and name not in links:
            report.fault("the interface of a nameserver item must be the name of another item")
        _add_resolvers(links.get(name or "", holder), addresses, search)
    usable = [link for link in links.values() if _has_addresses(link)]
    if holder and not usable:
        report.warn("the nameserver item has no effect, since no link has an address")
    for key, given in holder.get("nameservers", {}).items():
        if len(given) > _MOST_SHARED:
            report.fault(f"the nameserver items have more than {_MOST_SHARED} under {key}")
        shared = list(given)[:_MOST_SHARED]
        placed = {each for link in usable for each in link.get("nameservers", {}).get(key, ())}
        # A link with servers of its own gets only those that would otherwise be lost.
        for link in [link for link in usable if link.get("addresses")] or usable[:1]:
            own = link.setdefault("nameservers", {}).setdefault(key, {})
            own.update(dict.fromkeys([x for x in shared if not (own and x in placed)]))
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
