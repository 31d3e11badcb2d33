"""Hetzner Cloud."""

from ebc_core.net.metadata import LINK_LOCAL, LINK_LOCAL_IPV6, Service, Session
from ebc_core.runtime import log
from ebc_core.runtime.encoding import from_base64
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud
from ebc_providers.framework.facts import yaml_object
from ebc_providers.networks.hetzner import as_version1

_DOCUMENT = "/hetzner/v1/metadata"


def _maybe_base64(data: bytes, _: Session, __: str) -> bytes:
    """Hetzner takes only text, so people encode gzip. No format of user data is valid base64."""
    try:
        return from_base64(data)
    except ValueError:
        return data


def _network(document: Table, session: Session) -> object:
    try:
        lines = (session.get(f"{_DOCUMENT}/private-networks") or b"").splitlines()
        page = b"\n  ".join([b"private-networks:", *(x for x in lines if x != b"---")])
        document = document | yaml_object(page, "Hetzner's list of them")
    except Failure as failure:
        log.warn(f"the private networks are left out: {failure}")
    return as_version1(document)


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
    network=_network,
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
