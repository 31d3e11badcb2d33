"""UpCloud."""

from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud
from ebc_providers.framework.facts import first, pick
from ebc_providers.framework.metadata import Service


def _address(network: str, family: str) -> cloud.Place:
    def find(document: Table) -> object:
        links = pick(document, "network.interfaces.*") or ()
        own = (link for link in links if pick(link, "type") == network)
        found = (first(link, "ip_addresses", "family", family) for link in own)
        return pick(next(filter(None, found), None), "address")

    return find


def _network(document: Table) -> Table:
    """In version 1."""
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


_CLOUD = cloud.Cloud(
    "upcloud",
    "UpCloud",
    Service("UpCloud's metadata service"),
    "/metadata/v1/user_data",
    lambda session: cloud.json_at(session, "/metadata/v1.json"),
    {
        "instance_id": "instance_id",
        "hostname": "hostname",
        "region": "region",
        "private_ipv4": _address("utility", "IPv4"),
        "public_ipv4": _address("public", "IPv4"),
        "ipv6": _address("public", "IPv6"),
        "tags": "tags",
        "ssh_keys": "public_keys",
    },
    vendor_data="vendor_data",
    network=_network,
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
