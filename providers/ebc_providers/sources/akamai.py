"""Akamai, which was Linode."""

from ebc_core.net.metadata import LINK_LOCAL, Service, Session, Token
from ebc_core.runtime import log, node
from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud
from ebc_providers.framework.results import Found

_ADDRESSES = {"v4": LINK_LOCAL, "v6": "[fd00:a9fe:a9fe::1]"}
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
    Service("Akamai's metadata service", (), _ANY_TYPE, _TOKEN),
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


def facts() -> Found | None:
    """Set settings.platform from Akamai's metadata service, or from DMI if that is turned off."""
    if allowed := _allowed():
        return allowed.facts()
    return _CLOUD.found(_CLOUD.describe({"id": node.dmi("product_serial")}))


def user_data() -> Found | None:
    """Read user data from Akamai's metadata service."""
    return allowed.user_data() if (allowed := _allowed()) else None


def _allowed() -> cloud.Cloud | None:
    """Return the cloud with the addresses that a board serial like `v4=0;v6=1` leaves on."""
    off = {each[:-2] for each in node.dmi("board_serial").split(";") if each.endswith("=0")}
    addresses = [address for name, address in _ADDRESSES.items() if name not in off]
    if not addresses or off >= {"als", "ais"}:  # Both of cloud-init's stages.
        log.info("DMI says that Akamai's metadata service is not to be asked")
        return None
    return _CLOUD._replace(service=_CLOUD.service._replace(addresses=addresses))
