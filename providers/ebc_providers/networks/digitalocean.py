"""The `interfaces` and `dns` of DigitalOcean's metadata."""

from ebc_core.runtime import node
from ebc_core.settings.tree import Table
from ebc_core.state import instance
from ebc_providers.framework.facts import pick


def to_reach_the_service() -> Table:
    """Return a network for the first link. Most droplets have no DHCP, and none shares a link."""
    if not (links := instance.links()):
        return {}
    first = min(links, key=lambda name: (node.sysfs(f"class/net/{name}/ifindex").zfill(10), name))
    entry = {"match": {"macaddress": links[first]}, "dhcp4": True, "addresses": ["169.254.0.1/16"]}
    return {"version": 2, "ethernets": {"eth0": entry}}


def as_version1(document: Table) -> Table:
    """Return the network. Only the public link's own addresses get a default gateway."""
    items: list[Table] = []
    for name, kind in (("eth0", "public"), ("eth1", "private")):
        link = pick(document, f"interfaces.{kind}.0")
        subnets = [
            {
                "type": "static",
                "address": pick(given, "ip_address"),
                "netmask": pick(given, "netmask") or pick(given, "cidr"),
                "gateway": pick(given, "gateway") if kind == "public" and "_" not in key else None,
            }
            for key in ("ipv4", "ipv6", "anchor_ipv4", "anchor_ipv6")
            if (given := pick(link, key))
        ]
        if mac := pick(link, "mac"):
            items.append({"type": "physical", "name": name, "mac_address": mac, "subnets": subnets})
    resolvers = {"type": "nameserver", "address": pick(document, "dns.nameservers")}
    return {"config": [*items, resolvers]} if items else {}
