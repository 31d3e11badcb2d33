"""The node's physical links, as its /sys shows them."""

import os
from fnmatch import fnmatchcase
from typing import NamedTuple

from ebc_core.runtime import node
from ebc_core.sections.network_model import Ethernet, Match

_FOLDER = "/sys/class/net"
_VIRTUAL_TYPES = ("bond", "bridge", "vlan", "vxlan", "wlan", "wwan")
_ETHERNET_AND_INFINIBAND = ("1", "32")


class Link(NamedTuple):
    name: str
    mac: str
    driver: str
    has_carrier: bool
    is_member: bool  # Of a bond, a bridge or a failover device.


def present() -> list[Link] | None:
    """None under a root that has no /sys, where nothing is known of the machine."""
    if not os.path.isdir(folder := node.path(_FOLDER)):
        return None
    return [link for name in sorted(os.listdir(folder)) if (link := _read(name))]


def _read(name: str) -> Link | None:
    def value(attribute: str) -> str:
        return node.sysfs(f"class/net/{name}/{attribute}")

    def has(entry: str) -> bool:
        return os.path.lexists(node.path(f"{_FOLDER}/{name}/{entry}", follow=False))

    # A bond gives its members its own address.
    mac = (value("bonding_slave/perm_hwaddr") or value("address")).lower()
    if (
        name == "lo"
        or not mac.strip("0:")
        or (value("type") or "1") not in _ETHERNET_AND_INFINIBAND
    ):
        return None
    events = value("uevent").split()
    if has("bridge") or has("bonding") or any(f"DEVTYPE={t}" in events for t in _VIRTUAL_TYPES):
        return None
    driver = os.path.realpath(node.path(f"{_FOLDER}/{name}/device/driver"))
    driver = os.path.basename(driver) if has("device/driver") else ""
    return Link(name, mac, driver, value("carrier") == "1", has("master"))


def matching(key: str, device: Ethernet, links: list[Link]) -> list[Link]:
    """The links that an entry is for, whether or not it has been put in force already."""
    match = device.match or Match(name=key)
    macs = [mac.lower() for mac in (match.macaddress, device.macaddress) if mac]
    found = [
        link
        for link in links
        if (not match.macaddress or link.mac in macs)
        and (link.name == device.set_name or fnmatchcase(link.name, match.name or "*"))
        and fnmatchcase(link.driver, match.driver or "*")
    ]
    # An accelerated link and the synthetic one above it have one MAC address.
    return [link for link in found if not link.is_member] or found


def describe(links: list[Link]) -> str:
    return ", ".join(f"{link.name} ({link.mac})" for link in links) or "no link"
