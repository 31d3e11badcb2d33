"""The list network.interface of Azure's instance metadata."""

import os
import re

from ebc_core.runtime import node
from ebc_core.settings.tree import Table
from ebc_providers.framework import discs
from ebc_providers.framework.facts import pick, text

_SYNTHETIC = "hv_netvsc"


def as_version2(document: Table, with_further_addresses: bool) -> Table:
    """Give each link DHCP and its further addresses. The first link is the primary one."""
    entries = {}
    for number, link in enumerate(pick(document, "network.interface.*") or ()):
        mac = ":".join(re.findall("[0-9a-f]{2}", (text(pick(link, "macAddress")) or "").lower()))
        ipv4s, ipv6s = _addresses(link, "ipv4", 24), _addresses(link, "ipv6", 128)
        if not (mac and ipv4s + ipv6s):
            continue
        options: Table = {"route-metric": 100 * (number + 1)}
        options |= {"use-dns": False} if number else {}
        entry: Table = {"match": _match(mac), "dhcp4": True, "dhcp4-overrides": options}
        entry |= {"dhcp6": True, "dhcp6-overrides": options} if ipv6s else {}
        if with_further_addresses and (further := ipv4s[1:] + ipv6s[1:]):
            entry["addresses"] = further
        entries[f"nic{number}"] = entry | ({"optional": True} if number else {})
    return {"version": 2, "ethernets": entries}


def _addresses(link: object, family: str, usual_prefix: int) -> list[str]:
    prefix = pick(link, f"{family}.subnet.0.prefix") or usual_prefix
    given = pick(link, f"{family}.ipAddress.*.privateIpAddress") or ()
    return [f"{address}/{prefix}" for address in given if address]


def _match(mac: str) -> Table:
    """Match the synthetic link. An accelerated one with its address may appear at any time."""
    drivers = {
        os.path.basename(os.path.realpath(node.path(f"/sys/class/net/{name}/device/driver")))
        for name in discs.names("/sys/class/net")
        if node.sysfs(f"class/net/{name}/address").lower() == mac
    }
    is_synthetic = not drivers or _SYNTHETIC in drivers
    return {"macaddress": mac} | ({"driver": _SYNTHETIC} if is_synthetic else {})
