"""Alibaba Cloud's Elastic Compute Service."""

from ebc_core.net.metadata import Service, Token
from ebc_providers.framework import cloud, further_links
from ebc_providers.framework.results import Found
from ebc_providers.networks.alibaba import as_version2

_FOLDER = "/latest/meta-data"
_HEADER = "X-aliyun-ecs-metadata-token"
_TOKEN = Token("/latest/api/token", {f"{_HEADER}-ttl-seconds": "300"}, _HEADER, optional=True)
_ITEMS = {
    "instance_id": "instance-id",
    "hostname": "hostname",
    "region": "region-id",
    "zone": "zone-id",
    "instance_type": "instance/instance-type",
    "private_ipv4": "private-ipv4",
}
_CLOUD = cloud.Cloud(
    "alibaba",
    "Alibaba Cloud",
    Service("Alibaba Cloud's metadata service", ["100.100.100.200"], token=_TOKEN),
    "/latest/user-data",
    lambda session: {
        **cloud.items(session, _FOLDER, *_ITEMS.values(), "eipv4", "public-ipv4"),
        "public-keys": cloud.numbered_keys(session, f"{_FOLDER}/public-keys/"),
    },
    {fact: name.replace("/", ".") for fact, name in _ITEMS.items()}
    | {
        "public_ipv4": lambda it: it.get("eipv4") or it.get("public-ipv4"),
        "ssh_keys": "public-keys",
    },
    vendor_data="/latest/vendor-data",
    network=lambda _, session: as_version2(lambda name: cloud.item(session, f"{_FOLDER}/{name}")),
    ds=lambda session, _: {"meta-data": cloud.whole_tree(session, _FOLDER)},
)
user_data = _CLOUD.user_data


def facts() -> Found | None:
    """Set settings.platform from Alibaba Cloud's metadata service.

    EARLY_BOOT_CONFIG_METADATA_URL names another base URL for the service.
    """
    if not (found := _CLOUD.facts()):
        return None
    found = further_links.unless_for_pods(found)
    return further_links.unless_turned_off(found, "AliYun", "apply_full_imds_network_config")
