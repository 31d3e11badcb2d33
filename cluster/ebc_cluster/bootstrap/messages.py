"""The lines that `ebc-cluster init` and a waiting server exchange, after the TLS handshake.

The caller sends the line "init", and gets lines of JSON: {"progress": TEXT}, or {} to show that the
server lives, and last {"outcome": "ok" or "failed", "message": TEXT}.
"""

import socket
from collections.abc import Iterator

from ebc_core.runtime.deadline import Deadline

PORT = 9000
REQUEST = b"init\n"
_LONGEST_LINE = 1 << 20


def lines(connection: socket.socket, seconds: float) -> Iterator[bytes]:
    """Whole lines only, each within `seconds` however slowly its bytes come."""
    pending, deadline = bytearray(), Deadline(seconds)
    while True:
        if not deadline.remaining():
            raise TimeoutError(f"no whole message came in {seconds:g} s")
        if len(pending) > _LONGEST_LINE:
            raise ConnectionError("a message is over 1 MiB")
        connection.settimeout(deadline.cap(seconds))
        if not (received := connection.recv(1 << 14)):
            raise ConnectionError("it closed the connection" + " inside a message" * bool(pending))
        *ends, rest = received.split(b"\n")
        for end in ends:
            yield bytes(pending + end + b"\n")
            pending.clear()
            deadline.restart()
        pending += rest
