"""Akamai, which was Linode."""

from ebc_core.net.metadata import LINK_LOCAL, Service, Session, Token
from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud

_ANY_TYPE = {"Accept": "*/*"}
_TOKEN = Token("/v1/token", {"Metadata-Token-Expiry-Seconds": "300", **_ANY_TYPE}, "Metadata-Token")


def _document(session: Session) -> Table:
    instance, keys, network = (
        cloud.json_at(session, f"/v1/{name}", {"Accept": "application/json"})
        for name in ("instance", "ssh-keys", "network")
    )
    users = keys["users"] if isinstance(keys.get("users"), dict) else {}
    # Akamai lists the owner's keys under root. As on other platforms, the default user gets them.
    return instance | {"public-keys": users.pop("root", None), "users": users, "network": network}


_CLOUD = cloud.Cloud(
    "akamai",
    "Akamai",
    Service("Akamai's metadata service", [LINK_LOCAL, "[fd00:a9fe:a9fe::1]"], _ANY_TYPE, _TOKEN),
    "/v1/user-data",
    _document,
    {
        "instance_id": "id",
        "hostname": "label",
        "region": "region",
        "instance_type": "type",
        "private_ipv4": "network.ipv4.private.0",
        "public_ipv4": "network.ipv4.public.0",
        "ipv6": "network.ipv6.slaac",
        "tags": "tags",
        "ssh_keys": "public-keys",
        "users": "users",
    },
    unwrap=cloud.base64,
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
