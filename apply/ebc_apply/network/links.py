"""The node's physical links, as its /sys shows them."""

import os
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from ebc_core.runtime import node
from ebc_core.sections.network_model import Ethernet, Match

_FOLDER = "/sys/class/net"
_VIRTUAL_TYPES = ("bond", "bridge", "vlan", "vxlan", "wlan", "wwan")
_ETHERNET_AND_INFINIBAND = ("1", "32")
_BOOT_TARGET = 3  # In an iBFT's flags: the target is valid, and the firmware has booted from it.


class Link(NamedTuple):
    name: str
    mac: str
    driver: str
    has_carrier: bool
    is_member: bool  # Of a bond, a bridge or a failover device.
    carries_root: bool = False  # The initramfs has set it up, and the root may be mounted over it.


def present() -> list[Link] | None:
    """None under a root that has no /sys, where nothing is known of the machine."""
    if not os.path.isdir(folder := node.path(_FOLDER)):
        return None
    found = [link for name in sorted(os.listdir(folder)) if (link := _read(name))]
    needed = _of_the_initramfs(found)
    return [link._replace(carries_root=link.name in needed) for link in found]


def _of_the_initramfs(found: list[Link]) -> set[str]:
    """Return the names of the links that klibc, open-iscsi or an iSCSI firmware has set up."""
    names = {link.name for link in found if os.path.exists(node.path(f"/run/net-{link.name}.conf"))}
    words = " ".join(node.kernel_arguments()) if names else ""
    if re.search(r"\bip6?=", words) and not re.search(r"nfs|nbd|iscsi|netroot", words):
        names = set()  # The initramfs has only downloaded something, such as the root's image.
    is_iscsi = os.path.isfile(path := node.path("/run/initramfs/open-iscsi.interface"))
    if is_iscsi:
        with open(path, encoding="utf-8", errors="replace") as file:
            names.update(file.read().split())
    tables = os.listdir(folder) if os.path.isdir(folder := node.path("/sys/firmware/ibft")) else []
    flags = (node.sysfs(f"firmware/ibft/{each}/flags") for each in tables if "target" in each)
    if any(each.isdecimal() and int(each) & _BOOT_TARGET == _BOOT_TARGET for each in flags):
        macs = {node.sysfs(f"firmware/ibft/{each}/mac").lower() for each in tables}
        names.update(link.name for link in found if link.mac in macs)
        is_iscsi = True
    everything = {link.name for link in found}
    return names & everything or (everything if is_iscsi else set())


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
        if (not match.macaddress or link.mac in macs or _short(link.mac) in macs)
        and (link.name == device.set_name or fnmatchcase(link.name, match.name or "*"))
        and any(fnmatchcase(link.driver, pattern) for pattern in match.drivers or "*")
    ]
    # An accelerated link and the synthetic one above it have one MAC address.
    return [link for link in found if not link.is_member] or found


def _short(mac: str) -> str:
    """Return the six bytes by which OpenStack names an InfiniBand link."""
    return mac[36:44] + mac[50:]


def exact_match(link: Link, present: list[Link]) -> Match:
    """Return a match by which a manager finds this link, and no other that has its address."""
    if not link.driver and node.is_live():  # A container's link has no permanent address.
        return Match(name=link.name)
    if link.driver == "hv_netvsc":  # Its accelerated twin may appear at any time.
        return Match(link.mac, driver=link.driver)
    has_twin = any(other.mac == link.mac and other.name != link.name for other in present)
    return Match(link.mac, name=link.name if has_twin else None)  # As with virtio's failover.


def describe(links: list[Link]) -> str:
    return ", ".join(f"{link.name} ({link.mac})" for link in links) or "no link"
