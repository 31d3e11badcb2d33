"""Reading any network manager's files: which links each configures, and whether it has a route."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from ebc_apply.network.links import Link
from ebc_apply.tree.view import Tree
from ebc_core.runtime import network_files

_WIRED_PROFILE = r"(?m)^type\s*=\s*(ethernet|802-3-ethernet|bond|bridge|vlan|team|infiniband)\s*$"
_MAC = r"(?:[0-9a-f]{2}:){5}[0-9a-f]{2}"
_VALUE = r"[ \t]*=[ \t]*[\"']?"


class File(NamedTuple):
    kind: str  # A key of `_FORMATS`.
    path: str
    text: str  # Without its comments.

    def links(self, present: list[Link]) -> set[str]:
        """Return the names of the links that the file configures."""
        return {link.name for link in present if _FORMATS[self.kind].configures(self, link)}

    def gives_route(self, present: list[Link]) -> bool:
        """Tell whether the file has DHCP or a default route for one of its links."""
        return _FORMATS[self.kind].has_route(_for_present_links(self, present))

    def builds_on_links(self) -> bool:
        return bool(
            re.search(r"(?im)^\s*(bond|bridge|vlan|master|controller|parent)\s*=", self.text)
        )


def found(tree: Tree) -> list[File]:
    """Return the network files of all managers, other than ours."""
    files = []
    for kind, each in _FORMATS.items():
        for folders, pattern in each.places:
            # A file in a later folder hides one of the same name.
            paths = {name: f"{folder}/{name}" for folder in folders for name in tree.names(folder)}
            for name, path in sorted(paths.items()):
                text = tree.read(path) if fnmatchcase(name, pattern) else None
                # What netplan generates counts by its source, which may be a file of ours.
                is_generated = path.startswith("/run/") and name.startswith(_FROM_NETPLAN)
                if text and not is_generated and not text.startswith(network_files.HEADER):
                    files.append(_file(kind, path, text, tree))
    return files


def ours(path: str, tree: Tree) -> File:
    kind = {"nmconnection": "keyfile", "yaml": "netplan"}.get(path.rpartition(".")[2], "networkd")
    text = tree.read(path) or ""
    if re.search(r"(?m)^(PermanentMACAddress|mac-address)=", text):
        # The link may not have its new name yet, or may have its new address already.
        text = re.sub(r"(?m)^(Name|interface-name)=.*", "", text)
        for new in re.findall(rf"(?mi)^MACAddress=({_MAC})", text):
            text = text.replace("PermanentMACAddress=", f"PermanentMACAddress={new} ")
    return _file(kind, path, text, tree)


def _file(kind: str, path: str, text: str, tree: Tree) -> File:
    dropins = (name for name in tree.names(f"{path}.d") if name.endswith(".conf"))
    texts = [text, *(tree.read(f"{path}.d/{name}") or "" for name in dropins)]
    return File(kind, path, re.sub(r"(?m)^[ \t]*[#;].*", "", "\n".join(texts)))


def _for_present_links(file: File, present: list[Link]) -> str:
    """Return the text without the entries for Ethernet links that this machine lacks."""
    if file.kind not in ("netplan", "ifupdown"):
        return file.text
    entries = _netplan_entries(file.text) if file.kind == "netplan" else _stanzas(file.text)
    return "\n".join(text for is_for, text in entries if any(map(is_for, present)))


def _netplan_entries(text: str) -> Iterator[tuple[Callable[[Link], bool], str]]:
    """Yield a test for the links that each entry needs, and its settings as JSON."""
    import yaml  # Slow to load, and most machines have no such file.
    from msgspec.json import encode

    def table(value: object, key: str) -> dict[str, object]:
        inner = value.get(key) if isinstance(value, dict) else None
        return inner if isinstance(inner, dict) else {}

    def test(match: dict[str, object]) -> Callable[[Link], bool]:
        def holds(key: str, fact: str) -> bool:
            patterns = given if isinstance(given := match.get(key, "*"), list) else [given]
            return any(fnmatchcase(fact.lower(), str(each).lower()) for each in patterns)

        return lambda link: (
            holds("name", link.name)
            and holds("macaddress", link.mac)
            and holds("driver", link.driver)
        )

    try:
        network = table(yaml.load(text, yaml.BaseLoader), "network")
    except (yaml.YAMLError, RecursionError):
        return  # netplan refuses it too.
    for kind in ("ethernets", "bonds", "bridges", "vlans"):
        for key in (entries := table(network, kind)).keys() - {"renderer"}:
            entry = table(entries, key)
            routing = {name: entry.get(name) for name in _NETPLAN_ROUTING if name in entry}
            match = (table(entry, "match") or {"name": key}) if kind == "ethernets" else {}
            yield test(match), f"{kind} {encode(_shallow(routing)).decode()}"


def _shallow(value: object, depth: int = 3) -> object:
    """Return the upper levels of a value, since YAML's aliases can make the whole of it huge."""
    if isinstance(value, dict):
        return {str(key): _shallow(each, depth - 1) for key, each in value.items() if depth}
    return [_shallow(each, depth - 1) for each in value if depth] if type(value) is list else value


def _stanzas(text: str) -> Iterator[tuple[Callable[[Link], bool], str]]:
    """Yield a test for the links that each of ifupdown's stanzas needs, and its text."""

    def test(names: list[str]) -> Callable[[Link], bool]:
        return lambda link: link.name in (re.split("[.:]", name)[0] for name in names)

    for stanza in re.split(r"(?m)^\s*iface\s+", text)[1:]:
        lower = re.findall(r"(?m)^\s*(?:bridge.ports|(?:bond.)?slaves|vlan.raw.device)(.*)", stanza)
        yield test([*stanza.split()[:1], *" ".join(lower).split()]), stanza


def _netplan_configures(file: File, link: Link) -> bool:
    entries = _netplan_entries(file.text)
    return any(is_for(link) and text.startswith("ethernets") for is_for, text in entries)


def _ifcfg_configures(file: File, link: Link) -> bool:
    """A file with another MAC address is left from the machine that built the image."""
    if re.search(rf"(?im)^ONBOOT{_VALUE}(no|false)", file.text):
        return False
    if macs := re.findall(rf"hwaddr\W+({_MAC})", file.text.lower()):
        return link.mac in macs
    return link.name in re.findall(r"[\w-]+", f"{file.text} {file.path.rpartition('ifcfg-')[2]}")


def _keyfile_configures(file: File, link: Link) -> bool:
    values = dict(re.findall(r"(?m)^([\w-]+)[ \t]*=[ \t]*(.*\S)", file.text))
    macs = (values.get("mac-address", link.mac), values.get("cloned-mac-address", ""))
    names = values.get("interface-name", "*").split(";")
    return (
        bool(re.search(_WIRED_PROFILE, file.text))
        and values.get("autoconnect") != "false"
        and link.mac in map(str.lower, macs)
        and (values.get("parent") == link.name or any(fnmatchcase(link.name, n) for n in names))
    )


def _networkd_configures(file: File, link: Link) -> bool:
    """A key of [Match] that cannot be judged here is taken to hold."""
    if re.search(r"(?mi)^\s*Unmanaged\s*=\s*(yes|true|on|1)\s*$", file.text):
        return False
    facts = {"Name": link.name, "Driver": link.driver, "Type": "ether", "Kind": ""}
    facts |= {"MACAddress": link.mac, "PermanentMACAddress": link.mac}
    section = "".join(re.findall(r"(?m)^[ \t]*\[Match\]([\s\S]*?)(?=^[ \t]*\[|\Z)", file.text))
    given: dict[str, list[str]] = {}
    for key, value in re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)", section):
        given.setdefault(key, []).extend((value.lower() if "MAC" in key else value).split())
    for key in facts.keys() & given.keys():
        is_negated = "".join(given[key]).startswith("!")
        patterns = (each.removeprefix("!") for each in given[key])
        if (bool(facts[key]) and any(fnmatchcase(facts[key], p) for p in patterns)) == is_negated:
            return False
    return bool(given)  # networkd ignores a file with an empty [Match].


def _networkd_has_route(text: str) -> bool:
    if re.search(rf"(?mi)^\s*DHCP{_VALUE}(yes|true|on|1|ipv[46])", text):
        return not re.search(rf"(?mi)^\s*Use(Routes|Gateway){_VALUE}(no|false)", text)
    narrow = (
        rf"(?m)^\s*(Destination{_VALUE}(?![ \t]|0\.0\.0\.0/0|::/0)|Table{_VALUE}(?![ \t]|main))"
    )
    sections = re.split(r"(?m)^\s*\[", text)
    wide = rf"(?m)^\s*(Gateway\s*=|Destination{_VALUE}(0\.0\.0\.0|::)/0)"
    return any(re.search(wide, s) and not re.search(narrow, s) for s in sections)


def _keyfile_has_route(text: str) -> bool:
    if re.search(r"(?m)^(master|controller|never-default=true)", text):
        return False
    ipv4 = "".join(re.findall(r"(?m)^\[ipv4\]([\s\S]*?)(?=^\[|\Z)", text))
    is_leased = not re.search(rf"(?m)^method{_VALUE}(manual|disabled|link-local|shared)", ipv4)
    gateway = r"(?m)^(gateway\s*=|address\w*\s*=.*,\w|route\d+\s*=\s*(0\.0\.0\.0|::)/0)"
    return is_leased or bool(re.search(gateway, text))


def _has(pattern: str) -> Callable[[str], bool]:
    return lambda text: bool(re.search(pattern, text))


def _layered(folder: str) -> list[str]:
    return [f"{top}/{folder}" for top in ("/lib", "/usr/lib", "/run", "/etc")]


class _Format(NamedTuple):
    places: list[tuple[list[str], str]]  # Folders, and a pattern for the names in them.
    configures: Callable[[File, Link], bool]
    has_route: Callable[[str], bool]


_FROM_NETPLAN = ("10-netplan-", "netplan-")
_NETPLAN_ROUTING = ("dhcp4", "dhcp6", "gateway4", "gateway6", "routes")
_FORMATS = {
    "networkd": _Format(
        [(_layered("systemd/network"), "*.network")], _networkd_configures, _networkd_has_route
    ),
    "keyfile": _Format(
        [(_layered("NetworkManager/system-connections"), "*")],
        _keyfile_configures,
        _keyfile_has_route,
    ),
    "ifcfg": _Format(
        [(["/etc/sysconfig/network-scripts"], "ifcfg-*")],
        _ifcfg_configures,
        _has(rf"(?m)^\s*(BOOTPROTO{_VALUE}dhcp|(GATEWAY\d*|IPV6_DEFAULTGW){_VALUE}\w)"),
    ),
    "netplan": _Format(
        [(_layered("netplan"), "*.yaml")],
        _netplan_configures,
        _has(r'(?i)"dhcp[46]":"(true|yes|on|y)"|"gateway[46]"|"to":"(default|0\.0\.0\.0/0|::/0)"'),
    ),
    "ifupdown": _Format(
        [
            (["/etc/network"], "interfaces"),
            (["/etc/network/interfaces.d", "/run/network/interfaces.d"], "*"),
        ],
        lambda file, link: any(is_for(link) for is_for, _ in _stanzas(file.text)),
        _has(r"(?m)\binet6?\s+(dhcp|auto)\b|^\s*gateway\s|\broute add default\b"),
    ),
}
