"""OpenStack's network_data.json, as a document in version 1."""

import itertools

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, dotted
from ebc_core.userdata.formats.network.fields import Fields, Report, Warn, as_text

# Its other types of network have the same names in version 1.
_SUBNET_TYPES = {"ipv4": "static", "ipv6": "static6", "ipv4_dhcp": "dhcp4", "ipv6_dhcp": "dhcp6"}
_SAME_IN_A_SUBNET = ("gateway", "metric", "broadcast", "pointopoint", "scope")
_SAME_IN_A_ROUTE = ("netmask", "gateway", "metric")
_LONGEST_NAME = 15


def as_version1(document: object, warn: Warn = log.warn) -> Table:
    """Translate network_data.json into version 1.

    A link's id is the host's name for it, so ours are nic0, nic1, bond0, bond0.7 and so on.
    """
    if not isinstance(document, dict):
        raise Failure("network_data must be a mapping")
    data = Fields(as_text(document), ("network_data",), Report(warn))
    items: dict[str, Table] = {}
    with data.reading():
        for link in data.tables("links"):
            with link.reading("vif_id"):
                item = _item(link)
                if items.setdefault(link.text("id") or item["name"] or "", item) is not item:
                    raise Failure(f"{dotted(link.path)} has the id of an earlier link")
        _name(items)
        _join(items, data.report)
        for network in data.tables("networks"):
            with network.reading("id", "network_id"):
                if not (owner := items.get(network.required("link"))):
                    raise Failure(f"{dotted(network.path)} names a link that is not in links")
                owner["subnets"].append(subnet := _subnet(network))
                if subnet["type"] == "static6":
                    owner.setdefault("accept_ra", "false")
                elif subnet["type"].startswith(("ipv6_", "dhcp6")):
                    owner["accept_ra"] = "true"
        servers = _dns_servers(data)
    resolvers = [{"type": "nameserver", "address": servers}] if servers else []
    return {"version": 1, "config": [*items.values(), *resolvers]}


def _item(link: Fields) -> Table:
    kind, mac = link.text("type"), link.text("vlan_mac_address", "ethernet_mac_address")
    item: Table = {"mac_address": mac, "mtu": link.text("mtu"), "name": link.text("name")}
    item |= {"type": kind if kind in ("bond", "vlan") else "physical", "subnets": []}
    if kind == "vlan":
        item |= {"vlan_id": link.required("vlan_id"), "vlan_link": link.required("vlan_link")}
    elif kind == "bond":
        item["bond_interfaces"] = link.words("bond_links")
        item["params"] = link.starting_with("bond_")
    elif not (mac or item["name"]):  # oVirt gives only the name.
        raise Failure(f"{dotted(link.path)} needs ethernet_mac_address or name")
    return item


def _name(items: dict[str, Table]) -> None:
    """Give each item an id: its name, or else its place among its kind, unless that is a name."""
    taken = {item["name"] for item in items.values()}
    spare = itertools.count(len(items))
    places = {kind: itertools.count() for kind in ("physical", "bond", "vlan")}
    for item in items.values():
        stem = "nic" if item["type"] == "physical" else item["type"]
        ours = f"{stem}{next(places[item['type']])}"
        while ours in taken:
            ours = f"{stem}{next(spare)}"
        item["id"] = item["name"] or ours


def _join(items: dict[str, Table], report: Report) -> None:
    """Have each VLAN and bond name its links by our ids."""
    taken = {item["id"] for item in items.values()}
    for link_id, item in list(items.items()):
        if "vlan_link" not in item:
            continue
        if not (lower := items.get(item["vlan_link"])):
            report.fault(f"the vlan_link of {item['id']} names a link that is not in links")
            del items[link_id]
            continue
        item["vlan_link"], usual = lower, f"{lower['id']}.{item['vlan_id']}"
        if not item["name"] and len(usual) <= _LONGEST_NAME and usual not in taken:
            item["id"] = usual
    for item in items.values():
        if "vlan_link" in item:
            item["vlan_link"] = item["vlan_link"]["id"]
        if members := item.get("bond_interfaces"):
            item["bond_interfaces"] = [items[each]["id"] for each in members if each in items]
            if len(item["bond_interfaces"]) < len(members):
                report.fault(f"the bond_links of {item['id']} name a link that is not in links")


def _subnet(network: Fields) -> Table:
    kind = network.required("type")
    subnet: Table = {key: network.text(key) for key in _SAME_IN_A_SUBNET}
    subnet |= {"type": _SUBNET_TYPES.get(kind, kind), "dns_search": network.words("dns_search")}
    subnet["dns_nameservers"] = _dns_servers(network) + network.words("dns_nameservers")
    # Beside DHCP or SLAAC, these only foretell the address that the link will get.
    address, mask = network.text("ip_address", "address"), network.text("netmask")
    if subnet["type"] in ("static", "static6"):
        subnet |= {"address": address, "netmask": mask}
    subnet["routes"] = []
    for route in network.tables("routes"):
        with route.reading():
            subnet["dns_nameservers"] += _dns_servers(route)
            to = {"network": route.required("destination", "network")}
            subnet["routes"].append(to | {key: route.text(key) for key in _SAME_IN_A_ROUTE})
    return subnet


def _dns_servers(owner: Fields) -> list[str]:
    servers = []
    for service in owner.tables("services"):
        with service.reading():
            if service.text("type") not in ("dns", None):
                raise Failure(f"{dotted((*service.path, 'type'))} must be dns")
            servers.append(service.required("address"))
    return servers
