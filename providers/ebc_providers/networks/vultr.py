"""The `interfaces` of Vultr's metadata."""

from ebc_core.settings.tree import Table
from ebc_providers.framework.facts import pick

_RESOLVERS = ["108.61.10.10", "2001:19f0:300:1704::6"]


def as_version1(document: Table) -> object:
    """Return the network. The first link is the public one, and uses DHCP and its router."""
    if ready_made := pick(document, "cloud_interfaces.config.*"):
        return {"config": [_named(item, number) for number, item in enumerate(ready_made)]}
    items = []
    for number, link in enumerate(pick(document, "interfaces.*") or ()):
        if not pick(link, "mac") or pick(link, "unconfigured"):
            continue
        static = [pick(link, "ipv4")] if number else []
        static += [
            *(pick(link, "ipv4.additional.*") or ()),
            *(pick(link, "ipv6.additional.*") or ()),
        ]
        public: list[Table] = [{"type": "dhcp4", "dns_nameservers": _RESOLVERS}]
        subnets = [] if number else [*public, {"type": "ipv6_slaac"}]
        for given in static:
            if address := pick(given, "address") or pick(given, "network"):
                mask = pick(given, "netmask") or pick(given, "prefix")
                subnet = {"type": "static", "address": address, "netmask": mask}
                subnets.append(subnet | {"routes": pick(given, "routes")})
        if subnets and pick(link, "routes"):
            subnets[0]["routes"] = pick(link, "routes")
        item = {"type": "physical", "id": f"nic{number}", "mac_address": pick(link, "mac")}
        item |= {"mtu": pick(link, "mtu"), "accept-ra": pick(link, "accept-ra")}
        items.append(item | {"subnets": subnets})
    return {"config": items} if items else {}


def _named(item: object, number: int) -> object:
    """Make Vultr's name for a card its id, so that the card is not renamed."""
    if not isinstance(item, dict) or item.get("type") != "physical":
        return item
    return item | {"id": item.get("name") or f"nic{number}", "name": None}
