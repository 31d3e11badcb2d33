"""Hetzner Cloud."""

from ebc_core.net.metadata import LINK_LOCAL, LINK_LOCAL_IPV6, Service, Session
from ebc_core.runtime.encoding import from_base64
from ebc_providers.framework import cloud
from ebc_providers.framework.facts import yaml_object

_DOCUMENT = "/hetzner/v1/metadata"


def _maybe_base64(data: bytes, _: Session, __: str) -> bytes:
    """Hetzner takes only text, so people encode gzip. No format of user data is valid base64."""
    try:
        return from_base64(data)
    except ValueError:
        return data


_CLOUD = cloud.Cloud(
    "hetzner",
    "Hetzner",
    Service("Hetzner's metadata service", [LINK_LOCAL, LINK_LOCAL_IPV6]),
    "/hetzner/v1/userdata",
    lambda session: yaml_object(cloud.required(session, _DOCUMENT), "Hetzner's metadata"),
    {
        "instance_id": "instance-id",
        "hostname": "hostname",
        "region": "region",
        "zone": "availability-zone",
        "private_ipv4": "local-ipv4",
        "public_ipv4": "public-ipv4",
        "ssh_keys": "public-keys",
    },
    unwrap=_maybe_base64,
    vendor_data="vendor_data",
    network="network-config",
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
