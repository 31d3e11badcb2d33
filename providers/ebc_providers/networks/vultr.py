"""The `interfaces` of Vultr's metadata."""

from ebc_core.settings.tree import Table
from ebc_providers.framework.facts import pick


def as_version1(document: Table) -> Table:
    """The first link is the public one, and is configured by DHCP and its router."""
    items = []
    for number, link in enumerate(pick(document, "interfaces.*") or ()):
        if not pick(link, "mac") or pick(link, "unconfigured"):
            continue
        static = [pick(link, "ipv4")] if number else []
        static += [
            *(pick(link, "ipv4.additional.*") or ()),
            *(pick(link, "ipv6.additional.*") or ()),
        ]
        subnets: list[Table] = [] if number else [{"type": "dhcp4"}, {"type": "ipv6_slaac"}]
        for given in static:
            if address := pick(given, "address") or pick(given, "network"):
                mask = pick(given, "netmask") or pick(given, "prefix")
                subnets.append({"type": "static", "address": address, "netmask": mask})
        if subnets:
            subnets[0]["routes"] = pick(link, "routes")
        item = {"type": "physical", "id": f"nic{number}", "mac_address": pick(link, "mac")}
        items.append(item | {"mtu": pick(link, "mtu"), "subnets": subnets})
    return {"config": items} if items else {}
