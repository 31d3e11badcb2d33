"""The `interfaces` and `dns` of DigitalOcean's metadata."""

from ebc_core.settings.tree import Table
from ebc_providers.framework.facts import pick


def as_version1(document: Table) -> Table:
    """Only the public link's own addresses have a gateway that is a default one."""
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
            for key in ("ipv4", "ipv6", "anchor_ipv4")
            if (given := pick(link, key))
        ]
        if mac := pick(link, "mac"):
            items.append({"type": "physical", "name": name, "mac_address": mac, "subnets": subnets})
    resolvers = {"type": "nameserver", "address": pick(document, "dns.nameservers")}
    return {"config": [*items, resolvers]} if items else {}
