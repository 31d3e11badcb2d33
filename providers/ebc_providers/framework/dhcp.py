"""What DHCP told the node, for the platforms that announce their service that way."""

import os
import re
import socket

from ebc_core.runtime import limits, node

# Where systemd-networkd, NetworkManager and dhclient keep leases. Those in /run are never stale.
_FOLDERS = (
    "/run/systemd/netif/leases",
    "/run/NetworkManager/devices",
    "/var/lib/dhcp",
    "/var/lib/dhclient",
    "/var/lib/NetworkManager",
)
_DOTTED = r"\d{1,3}(?:\.\d{1,3}){3}"
_HEX = r"[0-9a-f]{8}|[0-9a-f]{1,2}(?::[0-9a-f]{1,2}){3}"


def server() -> str | None:
    """The DHCP server's own address."""
    return _option(r"SERVER_ADDRESS|dhcp.server.identifier", _DOTTED)


def address_option(code: int) -> str | None:
    """An option that the client has no name for, and that holds one IPv4 address."""
    value = _option(rf"(?:option|unknown|private)[-_]{code}", f"{_DOTTED}|{_HEX}")
    if value is None or "." in value:
        return value
    return ".".join(str(int(byte, 16)) for byte in re.findall("[^:]{1,2}", value))


def gateway() -> str | None:
    """The gateway of the default IPv4 route with the lowest metric."""
    rows = [line.split() for line in _read("/proc/net/route").splitlines()[1:]]
    defaults = [(int(row[6]), int(row[2], 16)) for row in rows if row[1] == row[7] == "00000000"]
    if not (gateways := sorted(route for route in defaults if route[1])):
        return None
    return socket.inet_ntoa(socket.ntohl(gateways[0][1]).to_bytes(4))


def _option(names: str, value: str) -> str | None:
    for folder in _FOLDERS:
        for lease in _leases(folder):
            if found := re.findall(rf"(?im)\b(?:{names})[= ]({value});?$", _read(lease)):
                return str(found[-1])  # dhclient appends each new lease.
    return None


def _leases(folder: str) -> list[str]:
    """Return the paths of the leases in a folder. In /run, the first link's comes first."""
    names = os.listdir(node.path(folder)) if os.path.isdir(node.path(folder)) else []
    leases = [name for name in names if name.isdigit() or name.endswith((".lease", ".leases"))]
    return [f"{folder}/{name}" for name in sorted(leases, key=lambda name: (len(name), name))]


def _read(name: str) -> str:
    return (limits.read_node_file(name) or b"").decode(errors="replace")
