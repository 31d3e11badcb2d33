"""DigitalOcean."""

from ebc_core.net.metadata import Service
from ebc_core.runtime import limits, node, offline
from ebc_providers.framework import cloud, config_drive, platform_network
from ebc_providers.framework.facts import json_object
from ebc_providers.framework.results import Found
from ebc_providers.networks.digitalocean import as_version1, to_reach_the_service

_ON_DRIVE = f"{config_drive.DRIVE}/digitalocean_meta_data.json"  # A copy of the document.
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
    network=lambda document, _: as_version1(document),
)


def facts() -> Found | None:
    """Set settings.platform from DigitalOcean's config drive, or else its service."""
    drive, droplet = config_drive.mounted(), node.dmi("product_serial")
    if data := limits.read_node_file(_ON_DRIVE):
        found = _CLOUD.found(_CLOUD.describe(document := json_object(data, _ON_DRIVE)))
        found = config_drive.with_network(found, drive) if drive else found
        if "provision" in found.settings:
            return found
        return platform_network.added(found, _ON_DRIVE, lambda: as_version1(document))
    if served := _CLOUD.facts():
        # The drive's network is in force already, and the service's would only rename its links.
        return config_drive.with_network(served, drive) if drive else served
    if drive:
        return config_drive.platform(drive, _CLOUD.variant)
    if not (offline.is_on() and droplet.isdecimal()):
        return None
    found = _CLOUD.found(_CLOUD.describe({"droplet_id": droplet}))
    return platform_network.added(found, found.desc, to_reach_the_service)


def user_data() -> Found | None:
    """Read user data and vendor data from DigitalOcean's config drive, or else its service."""
    drive = config_drive.mounted()
    return config_drive.user_data(drive, _CLOUD.variant) if drive else _CLOUD.user_data()
