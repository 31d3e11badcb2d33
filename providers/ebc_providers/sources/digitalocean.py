"""DigitalOcean."""

from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud, config_drive
from ebc_providers.framework.facts import pick
from ebc_providers.framework.metadata import Service
from ebc_providers.framework.results import Found


def _network(document: Table) -> Table:
    """In version 1. Only the public link's own addresses have a gateway that is a default one."""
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


_CLOUD = cloud.Cloud(
    "digitalocean",
    "DigitalOcean",
    Service("DigitalOcean's metadata service"),
    "/metadata/v1/user-data",
    lambda session: cloud.json_at(session, "/metadata/v1.json"),
    {
        "instance_id": "droplet_id",
        "hostname": "hostname",
        "region": "region",
        "private_ipv4": "interfaces.private.0.ipv4.ip_address",
        "public_ipv4": "interfaces.public.0.ipv4.ip_address",
        "ipv6": "interfaces.public.0.ipv6.ip_address",
        "tags": "tags",
        "ssh_keys": "public_keys",
    },
    vendor_data="vendor_data",
    network=_network,
)


def facts() -> Found | None:
    """Set settings.platform from DigitalOcean's service, which says more than its config drive."""
    drive = config_drive.mounted()
    if found := _CLOUD.facts():
        # The drive's network is in force already, and the service's would only rename its links.
        return config_drive.with_network(found, drive) if drive else found
    return config_drive.platform(drive, _CLOUD.variant) if drive else None


def user_data() -> Found | None:
    """Read user data and vendor data from DigitalOcean's config drive, or else its service."""
    drive = config_drive.mounted()
    return config_drive.user_data(drive, _CLOUD.variant) if drive else _CLOUD.user_data()
