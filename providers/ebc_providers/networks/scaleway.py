"""The `public_ips` and `private_nics` of Scaleway's metadata."""

from ebc_core.settings.tree import Table
from ebc_providers.framework.facts import pick

SERVICE = "169.254.42.42"
_PRIVATE_METRIC = 2048  # A public address answers only if the default route leaves by its link.


def as_version1(document: Table) -> Table:
    """Return the network, in which DHCP gives one IPv4 address and the others are static."""
    if not (mac := document.get("mac_address")):
        return {}
    given = pick(document, "public_ips.*") or []
    fours = [each for each in given if pick(each, "family") == "inet"]
    leased: Table = min(fours, key=lambda each: each.get("provisioning_mode") != "dhcp", default={})
    subnets: list[Table] = [{"type": "dhcp4"}, {"type": "ipv6_slaac"}]
    if gateway := leased.get("gateway"):
        subnets[0]["routes"] = [
            {"destination": f"{SERVICE}/32", "gateway": gateway, "onlink": True}
        ]
    if sixes := [each for each in given if pick(each, "family") == "inet6"]:
        subnets[1]["gateway"] = sixes[0].get("gateway")
        subnets = subnets if fours else subnets[1:]  # Nothing is to wait for a lease in vain.
    subnets += [
        {"type": "static", "address": pick(each, "address"), "netmask": pick(each, "netmask")}
        for each in given
        if each is not leased
    ]
    private = {"type": "dhcp4", "control": "hotplug", "metric": _PRIVATE_METRIC}
    links = [(mac, subnets)]
    links += [(each, [private]) for each in pick(document, "private_nics.*.mac_address") or ()]
    items = [
        {"type": "physical", "id": f"nic{number}", "mac_address": address, "subnets": own}
        for number, (address, own) in enumerate(links)
        if address
    ]
    return {"config": items}
