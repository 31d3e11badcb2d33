"""Scaleway."""

import re

from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import log
from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud, first_boot
from ebc_providers.framework.facts import pick, text
from ebc_providers.framework.results import Found
from ebc_providers.networks.scaleway import SERVICE, as_version1

_SERVICE = Service("Scaleway's metadata service", [SERVICE, "[fd00:42::42]"])
_KEY_TAG = "AUTHORIZED_KEY="


def _document(session: Session) -> Table:
    """Return the metadata. A tag may hold an SSH key, with underscores for its spaces."""
    document = cloud.json_at(session, "/conf?format=json")
    tags, keys = [], pick(document, "ssh_public_keys.*.key") or []
    for tag in pick(document, "tags.*") or ():
        if isinstance(tag, str) and tag.startswith(_KEY_TAG):
            keys.append(tag.removeprefix(_KEY_TAG).replace("_", " "))
        else:
            tags.append(tag)
    zone = document.get("zone") or pick(document, "location.zone_id")
    return document | {"tags": tags, "public-keys": keys, "zone": zone}


_CLOUD = cloud.Cloud(
    "scaleway",
    "Scaleway",
    _SERVICE,
    "/user_data/cloud-init",
    _document,
    {
        "instance_id": "id",
        "hostname": "hostname",
        "region": lambda it: re.sub(r"-\d+$", "", text(it["zone"]) or ""),
        "zone": "zone",
        "instance_type": "commercial_type",
        "private_ipv4": "private_ip",
        "public_ipv4": lambda it: pick(it, "public_ips_v4.0.address")
        or pick(it, "public_ip.address"),
        "ipv6": lambda it: pick(it, "public_ips_v6.0.address") or pick(it, "ipv6.address"),
        "tags": "tags",
        "ssh_keys": "public-keys",
    },
    vendor_data="/vendor_data/cloud-init",
    network=lambda document, _: as_version1(document),
)


def facts() -> Found | None:
    """Set settings.platform from Scaleway's metadata service."""
    return _CLOUD.facts()


def user_data() -> Found | None:
    """Read user data and vendor data from Scaleway's metadata service."""
    return _CLOUD._replace(service=_SERVICE._replace(low_port=True)).user_data()


def check_in() -> None:
    """Tell Scaleway that the machine has booted, unless its first boot has failed."""
    if failure := first_boot.failure():
        log.warn(f"not telling Scaleway that the machine has booted: {failure}")
    elif session := _SERVICE.session():
        content_type = {"Content-Type": "application/json"}
        session.send("PATCH", "/state", lambda: b'{"state_detail": "booted"}', content_type)
        log.info("told Scaleway that the machine has booted")
