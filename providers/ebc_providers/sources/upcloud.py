"""UpCloud."""

from ebc_core.net.metadata import Service
from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud
from ebc_providers.framework.facts import first, pick
from ebc_providers.networks.upcloud import as_version1


def _address(network: str, family: str) -> cloud.Place:
    def find(document: Table) -> object:
        links = pick(document, "network.interfaces.*") or ()
        own = (link for link in links if pick(link, "type") == network)
        found = (first(link, "ip_addresses", "family", family) for link in own)
        return pick(next(filter(None, found), None), "address")

    return find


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
    network=lambda document, _: as_version1(document),
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
