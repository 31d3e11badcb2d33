"""DigitalOcean."""

from ebc_providers.framework import cloud
from ebc_providers.framework.metadata import Service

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
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
