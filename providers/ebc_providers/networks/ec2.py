"""The folder network/interfaces/macs of EC2's metadata."""

import ipaddress
from collections.abc import Callable

from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table

Item = Callable[[str], str]  # Gives the text at a path in that folder, or in a link's own.
_FIRST_TABLE = 100


def as_version2(macs: list[str], item: Item) -> Table:
    """Give each link DHCP and its further addresses."""

    def of_link(mac: str) -> Item:
        return lambda name: item(f"{mac}/{name}")

    links = {mac: of_link(mac) for mac in macs}
    try:
        ordered = sorted(links, key=lambda mac: _position(links[mac]))
        entries = [_entry(mac, links[mac], number) for number, mac in enumerate(ordered)]
    except ValueError:
        raise Failure("a link has a malformed number or subnet") from None
    return {"version": 2, "ethernets": {f"nic{n}": entry for n, entry in enumerate(entries)}}


def _position(item: Item) -> tuple[int, int]:
    return int(item("network-card") or 0), int(item("device-number") or 0)


def _entry(mac: str, item: Item, number: int) -> Table:
    ipv4s, ipv6s = item("local-ipv4s").split(), item("ipv6s").split()
    block = item("subnet-ipv4-cidr-block")
    subnet = ipaddress.IPv4Network(block) if block else None
    further = [f"{each}/{subnet.prefixlen if subnet else 24}" for each in ipv4s[1:]]
    further += [f"{each}/128" for each in ipv6s[1:]]
    metric = {"route-metric": 100 * (number + 1)}
    entry: Table = {"match": {"macaddress": mac}, "dhcp4": True, "dhcp4-overrides": metric}
    entry |= {"dhcp6": True, "dhcp6-overrides": metric} if ipv6s else {}
    entry |= {"addresses": further} if further else {}
    if not number:
        return entry
    # A VPC drops a packet that leaves by a link which does not own its source address.
    routes: list[Table] = []
    sources = []
    if subnet and ipv4s:
        router = str(subnet.network_address + 1)
        routes += [{"to": "0.0.0.0/0", "via": router, "on-link": True}, {"to": block}]
        sources += ipv4s
    if ipv6s and (blocks := item("subnet-ipv6-cidr-blocks").split()):
        routes += [{"to": each} for each in blocks]
        sources += ipv6s
    table = {"table": _FIRST_TABLE + number}
    return entry | {
        "optional": True,
        "routes": [route | table for route in routes],
        "routing-policy": [{"from": source} | table for source in sources],
    }
