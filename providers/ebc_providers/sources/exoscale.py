"""Exoscale."""

from ebc_core.net.metadata import Service
from ebc_providers.framework import cloud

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
facts, user_data = _CLOUD.facts, _CLOUD.user_data
