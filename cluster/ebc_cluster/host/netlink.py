"""The kernel's addresses and default routes.

Read directly, since importing pyroute2 takes longer than all the rest of an idle `reconcile`.
"""

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_GET_ADDRESSES, _GET_ROUTES, _DUMP = 22, 26, 0x301
_ERROR, _DONE = 2, 3
_ADDRESS_GROUPS = 0x10 | 0x100
_FAMILIES = (socket.AF_INET, socket.AF_INET6)
# Flags of an address. The first means "secondary" for IPv4, and "temporary" for IPv6.
_SECOND, _DUPLICATE, _DEPRECATED, _TENTATIVE = 0x01, 0x08, 0x20, 0x40
_MAIN_TABLE, _UNICAST = 254, 1


class Address(NamedTuple):
    text: str
    interface: int
    is_usable: bool  # To become a node's address: global, settled and not about to go.
    is_secondary: bool


class Route(NamedTuple):
    metric: int
    is_ipv6: bool
    interface: int
    source: str


def listen() -> socket.socket:
    """A socket that is readable whenever an address has changed."""
    listener = _socket()
    listener.bind((0, _ADDRESS_GROUPS))
    listener.setblocking(False)
    return listener


def drain(listener: socket.socket) -> None:
    """The messages do not matter, nor does an overflow: the caller looks at the addresses anew."""
    with suppress(OSError):
        while listener.recv(1 << 16):
            pass


def addresses() -> list[Address]:
    found = []
    for header, values in _dump(_GET_ADDRESSES, 8):
        family, _, flags, scope, interface = struct.unpack("=4BI", header)
        text = socket.inet_ntop(family, values.get(2) or values[1])  # Local, else the only one.
        unfit = _DUPLICATE | _DEPRECATED | _TENTATIVE | (_SECOND if ":" in text else 0)
        is_global = scope == 0 and not text.startswith(("127.", "169.254."))
        found.append(
            Address(text, interface, is_global and not flags & unfit, bool(flags & _SECOND))
        )
    return found


def default_routes() -> list[Route]:
    """The best first."""
    found = []
    for header, values in _dump(_GET_ROUTES, 12):
        family, prefix_length, _, _, table, _, _, kind = header[:8]
        if (prefix_length, table, kind) == (0, _MAIN_TABLE, _UNICAST):
            interface, metric = (struct.unpack("=I", values.get(n, bytes(4)))[0] for n in (4, 6))
            source = socket.inet_ntop(family, values[7]) if 7 in values else ""
            found.append(Route(metric, family == socket.AF_INET6, interface, source))
    return sorted(found)


def _socket() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)


def _dump(request: int, size: int) -> Iterator[tuple[bytes, dict[int, bytes]]]:
    """Each IP message's fixed header, of `size` bytes, and its attributes by number."""
    with _socket() as kernel:
        kernel.send(struct.pack("=IHHII", 16 + size, request, _DUMP, 1, 0) + bytes(size))
        while True:
            for kind, body in _records(kernel.recv(1 << 16), "=IH10x"):
                if kind == _ERROR:
                    raise OSError(-struct.unpack_from("=i", body)[0], "netlink refused a query")
                if kind == _DONE:
                    return
                if body[0] in _FAMILIES:
                    yield body[:size], dict(_records(body[size:], "=HH"))


def _records(data: bytes, header: str) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes alike are a length, a type and a value, padded to four bytes."""
    offset = 0
    while offset < len(data):
        length, kind = struct.unpack_from(header, data, offset)
        yield kind, data[offset + struct.calcsize(header) : offset + length]
        offset += (length + 3) & ~3
