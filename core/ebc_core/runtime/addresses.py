"""The node's own IP addresses, as its /proc shows them."""

import ipaddress
import re
import socket

from ebc_core.runtime import limits, node


def reachable() -> list[str]:
    """Return the addresses that another machine could reach."""
    ipv4 = re.findall(r"([\d.]+)\n\s+/32 host LOCAL", _kernel_table("fib_trie"))
    ipv6 = re.findall(r"(?m)^[0-9a-f]{32}", _kernel_table("if_inet6"))
    found = [*map(ipaddress.ip_address, ipv4), *(ipaddress.IPv6Address(int(x, 16)) for x in ipv6)]
    return [str(a) for a in dict.fromkeys(found) if not (a.is_loopback or a.is_link_local)]


def by_family() -> dict[str, str]:
    """Return one address each for "ipv4" and "ipv6". The first is the nearest to the gateway."""
    route = re.search(r"(?m)^\S+\t0{8}\t([0-9A-F]{8})\t", _kernel_table("route"))
    gateway = socket.ntohl(int(route[1], 16)) if route else 0
    ipv6 = [each for each in reachable() if ":" in each]
    ipv4 = [each for each in reachable() if ":" not in each]
    ipv4.sort(key=lambda address: int(ipaddress.ip_address(address)) ^ gateway)
    return {family: found[0] for family, found in (("ipv4", ipv4), ("ipv6", ipv6)) if found}


def _kernel_table(name: str) -> str:
    return (limits.read_file(node.path(f"/proc/net/{name}")) or b"").decode()
