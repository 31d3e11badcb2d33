"""OpenStack's network_data.json, as a document in version 1."""

from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, dotted
from ebc_core.userdata.formats.network.fields import Fields, as_text

# Its other types of network have the same names in version 1.
_SUBNET_TYPES = {"ipv4": "static", "ipv6": "static6", "ipv4_dhcp": "dhcp4", "ipv6_dhcp": "dhcp6"}
_LONGEST_NAME = 15


def as_version1(document: object) -> Table:
    """A link's id is the host's name for it, so ours are nic0, nic1, bond0, bond0.7 and so on."""
    data = Fields(as_text(document), ("network_data",))
    items: dict[str, Table] = {}
    counts: dict[str, int] = {}
    for link in data.tables("links"):
        link_id = link.required("id")
        items[link_id] = _item(link, counts)

    def item_with(link_id: str, named_by: str) -> Table:
        if link_id not in items:
            raise Failure(f"{named_by} names a link that is not in links")
        return items[link_id]

    for item in items.values():
        if "vlan_link" in item:
            item["vlan_link"] = item_with(item["vlan_link"], "vlan_link")["id"]
            if len(usual := f"{item['vlan_link']}.{item['vlan_id']}") <= _LONGEST_NAME:
                item["id"] = usual
        if members := item.get("bond_interfaces"):
            item["bond_interfaces"] = [item_with(each, "bond_links")["id"] for each in members]
    for network in data.tables("networks"):
        item = item_with(network.required("link"), dotted(network.path))
        item["subnets"].append(subnet := _subnet(network))
        if subnet["type"] == "static6":
            item.setdefault("accept_ra", "false")
        elif subnet["type"] not in ("static", "dhcp4"):
            item["accept_ra"] = "true"
    servers = _dns_servers(data)
    resolvers = [{"type": "nameserver", "address": servers}] if servers else []
    return {"version": 1, "config": [*items.values(), *resolvers]}


def _item(link: Fields, counts: dict[str, int]) -> Table:
    kind, mac = link.text("type"), link.text("vlan_mac_address", "ethernet_mac_address")
    item: Table = {"mac_address": mac, "mtu": link.text("mtu"), "subnets": []}
    stem = kind if kind in ("bond", "vlan") else "nic"
    counts[stem] = counts.get(stem, -1) + 1
    name = link.text("name")
    item["id"] = name or f"{stem}{counts[stem]}"
    if kind == "vlan":
        tagged = {"vlan_id": link.required("vlan_id"), "vlan_link": link.required("vlan_link")}
        return item | tagged | {"type": kind}
    if kind == "bond":
        item["bond_interfaces"] = link.words("bond_links")
        item["params"] = {k: v for k, v in link.rest().items() if k.startswith("bond_")}
        return item | {"type": kind}
    if not mac:
        raise Failure(f"{dotted(link.path)} needs ethernet_mac_address")
    return item | {"type": "physical", "name": name}


def _subnet(network: Fields) -> Table:
    kind = network.required("type")
    subnet: Table = {
        "type": _SUBNET_TYPES.get(kind, kind),
        "dns_search": network.words("dns_search"),
    }
    subnet["dns_nameservers"] = _dns_servers(network) + network.words("dns_nameservers")
    if kind in ("ipv4", "ipv6"):  # Otherwise the routes come from DHCP, or from the router.
        subnet |= {"address": network.required("ip_address"), "netmask": network.text("netmask")}
        subnet["gateway"] = network.text("gateway")
        subnet["routes"] = []
        for route in network.tables("routes"):
            subnet["dns_nameservers"] += _dns_servers(route)
            keys = ("network", "netmask", "gateway", "metric")
            subnet["routes"].append({key: route.text(key) for key in keys})
    return subnet


def _dns_servers(owner: Fields) -> list[str]:
    services = owner.tables("services")
    return [each.required("address") for each in services if each.text("type") in ("dns", None)]
