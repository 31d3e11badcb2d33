"""The `network` of UpCloud's metadata."""

from ebc_core.settings.tree import Table
from ebc_providers.framework.facts import pick


def as_version1(document: Table) -> Table:
    items: list[Table] = [
        {
            "type": "physical",
            "id": f"nic{number}",
            "mac_address": pick(link, "mac"),
            "subnets": list(map(_subnet, pick(link, "ip_addresses.*") or ())),
        }
        for number, link in enumerate(pick(document, "network.interfaces.*") or ())
        if pick(link, "mac")
    ]
    resolvers = {"type": "nameserver", "address": pick(document, "network.dns")}
    return {"config": [*items, resolvers]} if items else {}


def _subnet(given: object) -> Table:
    if pick(given, "dhcp"):
        return {"type": "ipv6_dhcpv6-stateless" if pick(given, "family") == "IPv6" else "dhcp4"}
    return {
        "type": "static",
        "address": pick(given, "address"),
        "prefix": str(pick(given, "network")).partition("/")[2],
        "gateway": pick(given, "gateway"),
        "dns_nameservers": pick(given, "dns"),
    }
