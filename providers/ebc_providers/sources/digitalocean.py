"""DigitalOcean."""

from ebc_core.net.metadata import Service
from ebc_providers.framework import cloud, config_drive
from ebc_providers.framework.results import Found
from ebc_providers.networks.digitalocean import as_version1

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
    network=as_version1,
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
