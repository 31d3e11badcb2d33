"""Exoscale."""

from ebc_core.net.metadata import LINK_LOCAL, Service
from ebc_providers.framework import cloud, password_server
from ebc_providers.framework.results import Found

_ITEMS = {
    "instance_id": "instance-id",
    "hostname": "local-hostname",
    "region": "availability-zone",
    "zone": "availability-zone",
    "instance_type": "service-offering",
    "public_ipv4": "public-ipv4",
    "ssh_keys": "public-keys",
}
_CLOUD = cloud.Cloud(
    "exoscale",
    "Exoscale",
    Service("Exoscale's metadata service"),
    "/1.0/user-data",
    lambda session: cloud.items(session, "/1.0/meta-data", *_ITEMS.values()),
    _ITEMS,
    ds=lambda session, _: {"meta_data": cloud.whole_tree(session, "/1.0/meta-data")},
)
_PASSWORDS = Service("Exoscale's password server", [f"{LINK_LOCAL}:{password_server.PORT}"])
user_data = _CLOUD.user_data


def facts() -> Found | None:
    """Set settings.platform from Exoscale's metadata service and its password server."""
    found = _CLOUD.facts()
    return password_server.added(found, _PASSWORDS, "/1.0/") if found else None


def check_in() -> None:
    """Set a password that has been reset, and tell Exoscale that it is saved."""
    password_server.check_in(_CLOUD.service, "/1.0/meta-data", _PASSWORDS, "/1.0/")
