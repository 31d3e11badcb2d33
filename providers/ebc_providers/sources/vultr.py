"""Vultr, on virtual machines and on bare metal."""

from ebc_core.settings.tree import Table
from ebc_providers.framework import cloud
from ebc_providers.framework.facts import first, pick
from ebc_providers.framework.metadata import Service


def _address(network: str, family: str) -> cloud.Place:
    return lambda it: pick(first(it, "interfaces", "network-type", network), f"{family}.address")


def _network(document: Table) -> Table:
    """In version 1. The first link is the public one, and is configured by DHCP and its router."""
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


_CLOUD = cloud.Cloud(
    "vultr",
    "Vultr",
    Service("Vultr's metadata service", headers={"Metadata-Token": "cloudinit"}),
    "/user-data/user-data",
    lambda session: cloud.json_at(session, "/v1.json"),
    {
        "instance_id": "instance-v2-id",
        "hostname": "hostname",
        "region": "region.regioncode",
        "private_ipv4": _address("private", "ipv4"),
        "public_ipv4": _address("public", "ipv4"),
        "ipv6": _address("public", "ipv6"),
        "tags": "tags",
        "ssh_keys": "public-keys",
    },
    vendor_data="vendor-data",
    network=_network,
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
