"""The folder network/interfaces/macs of Alibaba Cloud's metadata."""

from collections.abc import Callable

from ebc_core.settings.tree import Table
from ebc_providers.framework import earlier

_FOLDER = "network/interfaces/macs/"


def as_version2(item: Callable[[str], str]) -> Table:
    """Give each link DHCP, the primary one first. One link alone is left to the fallback."""
    macs = [line.strip("/") for line in item(_FOLDER).split()]
    if len(macs) < 2 and not (macs and earlier.had_network("alibaba")):
        return {}
    primary, entries = item("mac"), {}
    for number, mac in enumerate(sorted(macs, key=lambda each: each != primary)):
        metric = {"route-metric": 100 * (number + 1)}
        entry: Table = {"match": {"macaddress": mac}, "dhcp4": True, "dhcp4-overrides": metric}
        if item(f"{_FOLDER}{mac}/ipv6s").strip("[]"):
            entry |= {"dhcp6": True, "dhcp6-overrides": metric}
        entries[f"nic{number}"] = entry | ({"optional": True} if number else {})
    return {"version": 2, "ethernets": entries}
