"""Vultr, on virtual machines and on bare metal."""

from urllib.parse import quote

from ebc_core.net.metadata import Service, Session
from ebc_core.settings import instance_data
from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud
from ebc_providers.framework.facts import first, pick
from ebc_providers.networks.vultr import as_version1


def _address(network: str, family: str) -> cloud.Place:
    return lambda it: pick(first(it, "interfaces", "network-type", network), f"{family}.address")


def _document(session: Session) -> Table:
    """Return the metadata. The header tells Vultr which distribution its vendor data is for."""
    agent = f"Cloud-Init/25.1 - OS: Linux Variant: {quote(instance_data.of_node()['variant'])}"
    return cloud.json_at(session, "/v1.json", {"User-Agent": agent})


_CLOUD = cloud.Cloud(
    "vultr",
    "Vultr",
    Service("Vultr's metadata service", headers={"Metadata-Token": "cloudinit"}),
    "/user-data/user-data",
    _document,
    {
        "instance_id": "instance-v2-id",
        "hostname": "hostname",
        "region": "region.regioncode",
        "private_ipv4": _address("private", "ipv4"),
        "public_ipv4": _address("public", "ipv4"),
        "ipv6": _address("public", "ipv6"),
        "tags": "tags",
        "ssh_keys": "public-keys",
    },
    vendor_data="vendor-data",
    network=lambda document, _: as_version1(document),
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
