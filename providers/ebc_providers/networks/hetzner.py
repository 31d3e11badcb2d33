"""Hetzner's `network-config`, and the private networks that are on a page of their own."""

from ebc_core.settings.tree import Table
from ebc_providers.framework.facts import pick


def as_version1(document: Table) -> object:
    given = document.get("network-config")
    items = pick(given, "config.*") or []
    known = {str(pick(item, "mac_address")).lower() for item in items}
    private = [
        {"type": "physical", "id": f"private{n}", "mac_address": mac, "subnets": [{"type": "dhcp"}]}
        for n, mac in enumerate(pick(document, "private-networks.*.mac_address") or ())
        if mac and str(mac).lower() not in known
    ]
    return {"config": [*items, *private]} if private else given
