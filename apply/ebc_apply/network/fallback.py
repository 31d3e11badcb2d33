"""The fallback: whether the image configures a link itself, and if not, which link gets DHCP."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from ebc_apply.network import managers
from ebc_apply.network.links import Link
from ebc_apply.tree.view import Tree
from ebc_core.runtime import network_files, node
from ebc_core.sections.network_model import Ethernet, Match

KEY = "fallback"
_WIRED_PROFILE = r"(?m)^type\s*=\s*(ethernet|802-3-ethernet|bond|bridge|vlan|team|infiniband)\s*$"
_MAC = r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}"


def candidates(links: list[Link]) -> list[Link]:
    """The best first: those with a carrier, then eth0, then by name with eth2 before eth10."""

    def rank(link: Link) -> tuple[bool, bool, str]:
        padded = re.sub(r"[0-9]+", lambda number: number[0].zfill(15), link.name)
        return not link.has_carrier, link.name != "eth0", padded

    free = (link for link in links if not link.is_member and not link.name.startswith("veth"))
    return sorted(free, key=rank)


def entry(link: Link) -> Ethernet:
    # A container's link has no driver, and no permanent address to be found by.
    is_in_container = not link.driver and node.is_live()
    # On Hyper-V an accelerated link with the same address may appear, and must be left alone.
    driver = link.driver if link.driver == "hv_netvsc" else None
    match = Match(name=link.name) if is_in_container else Match(link.mac, driver=driver)
    return Ethernet(match=match, dhcp4=True, dhcp6=True)


def image_configuration(links: list[Link], tree: Tree) -> str | None:
    """Something other than our own files that configures one of these links."""
    for word in node.kernel_arguments():
        if word.startswith("ip=") and word not in ("ip=off", "ip=none"):
            return "ip= on the kernel command line"
    return next(_image_files(links, tree), None)


def _image_files(links: list[Link], tree: Tree) -> Iterator[str]:
    if managers.is_enabled(managers.NETWORKD, tree):
        for path, text in _files(tree, _layered("systemd/network"), "*.network"):
            if any(_networkd_configures(text, link) for link in links):
                yield path
    if managers.is_enabled(managers.NETWORK_MANAGER, tree):
        for path, text in _files(tree, _layered("NetworkManager/system-connections"), "*"):
            if re.search(_WIRED_PROFILE, text) and _keyfile_configures(text, links):
                yield path
    for path, text in _files(tree, ["/etc/sysconfig/network-scripts"], "ifcfg-*"):
        if _names_one_of(links, f"{text} {path.rpartition('ifcfg-')[2]}"):
            yield path
    for path, text in _files(tree, _layered("netplan"), "*.yaml"):
        is_pattern = re.search(r"\bdriver\W*:|\bname\W*:.*[*?[]", text)
        if "ethernets" in text and (is_pattern or _names_one_of(links, text)):
            yield path
    own, included = ["/etc/network"], ["/etc/network/interfaces.d", "/run/network/interfaces.d"]
    for path, text in (*_files(tree, own, "interfaces"), *_files(tree, included, "*")):
        if re.search(r"(?m)^\s*iface\s+(?!lo\b)", text) and _names_one_of(links, text):
            yield path


def _layered(folder: str) -> list[str]:
    return [f"{top}/{folder}" for top in ("/lib", "/usr/lib", "/run", "/etc")]


def _files(tree: Tree, folders: list[str], pattern: str) -> Iterator[tuple[str, str]]:
    """Without their comments. A file in a later folder hides one of the same name."""
    paths = {name: f"{folder}/{name}" for folder in folders for name in tree.names(folder)}
    for name, path in sorted(paths.items()):
        text = tree.read(path) if fnmatchcase(name, pattern) else None
        if text and not text.startswith(network_files.HEADER):
            yield path, re.sub(r"(?m)^[ \t]*[#;].*", "", text)


def _names_one_of(links: list[Link], text: str) -> bool:
    """A file with MAC addresses but none of these is left from the machine that built the image."""
    if macs := set(re.findall(rf"(?i:macaddress|hwaddr)\W+({_MAC})", text.lower())):
        return any(link.mac in macs for link in links)
    words = set(re.findall(r"[\w-]+", text))
    return any(link.name in words for link in links)


def _keyfile_configures(text: str, links: list[Link]) -> bool:
    values = dict(re.findall(r"(?m)^([\w-]+)[ \t]*=[ \t]*(.*\S)", text))
    names = values.get("interface-name", "*").split(";")
    return values.get("autoconnect") != "false" and any(
        values.get("mac-address", link.mac).lower() == link.mac
        and any(fnmatchcase(link.name, name) for name in names)
        for link in links
    )


def _networkd_configures(text: str, link: Link) -> bool:
    """A key of [Match] that cannot be judged here is taken to hold."""
    if re.search(r"(?mi)^\s*Unmanaged\s*=\s*(yes|true|on|1)\s*$", text):
        return False
    facts = {"Name": link.name, "Driver": link.driver, "Type": "ether", "Kind": ""}
    facts |= {"MACAddress": link.mac, "PermanentMACAddress": link.mac}
    section = "".join(re.findall(r"(?m)^\[Match\]([\s\S]*?)(?=^\[|\Z)", text))
    given: dict[str, list[str]] = {}
    for key, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)", section):
        given.setdefault(key, []).extend((value.lower() if "MAC" in key else value).split())
    for key in facts.keys() & given.keys():
        is_negated = "".join(given[key]).startswith("!")
        patterns = (each.removeprefix("!") for each in given[key])
        if (bool(facts[key]) and any(fnmatchcase(facts[key], p) for p in patterns)) == is_negated:
            return False
    return True
