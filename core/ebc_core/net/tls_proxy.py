"""Reaching a proxy over TLS. `ssl` cannot wrap a socket twice, so a thread does the outer layer."""

import http.client
import select
import socket
import ssl
import threading
from contextlib import suppress
from typing import Any

_CHUNK = 1 << 16


def encrypt_first_hop(connection: http.client.HTTPConnection, context: ssl.SSLContext) -> None:
    """Have a connection speak TLS to its proxy. Call this after `make_strict`."""
    connect = vars(connection)["_create_connection"]

    def connect_securely(address: tuple[str, int], *others: Any) -> socket.socket:
        with connect(address, *others) as plain:
            proxy = context.wrap_socket(plain, server_hostname=address[0])
        near, far = socket.socketpair()
        threading.Thread(target=_relay, args=(far, proxy), daemon=True).start()
        local = _Local(fileno=near.detach())
        local.settimeout(proxy.gettimeout())
        return local

    vars(connection)["_create_connection"] = connect_securely


class _Local(socket.socket):
    def setsockopt(self, *_: Any) -> None:
        """Ignore TCP's options, which `http.client` sets and a local socket would refuse."""


def _relay(local: socket.socket, proxy: ssl.SSLSocket) -> None:
    """Copy both ways until either end closes."""
    seconds, poll = proxy.gettimeout(), select.poll()
    for end in (local, proxy):
        poll.register(end, select.POLLIN)
    with local, proxy, suppress(OSError):
        while True:
            ready = {} if proxy.pending() else dict(poll.poll())
            if local.fileno() in ready:
                if not (data := local.recv(_CHUNK)):
                    return
                proxy.settimeout(seconds)
                proxy.sendall(data)
                continue
            proxy.setblocking(False)  # What has come may be only a part of a record, or a ticket.
            with suppress(ssl.SSLWantReadError):
                if not (data := proxy.recv(_CHUNK)):
                    return
                local.sendall(data)
