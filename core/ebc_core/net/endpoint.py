"""Plain HTTP to one address: no proxy, no redirect, and quick to see the network come up."""

import errno
import http.client
import os
import select
import socket
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any
from urllib.parse import urlsplit

from ebc_core.net.http import addresses, make_strict, read_body
from ebc_core.runtime import limits, log, node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import BadUsage, Failure, describe_error
from ebc_core.runtime.retry import POLL, Transient, Unreachable

_CONNECT_TIMEOUT = 2.0
_LONGEST_REPLY = 16.0
_BAD_URL = "a metadata endpoint must look like http://HOST[:PORT]"
_LOW_PORTS = range(512, 1024)


class Endpoint:
    """One address of a service: a base URL, or the path of a Unix socket on the node."""

    def __init__(self, url: str, deadline: Deadline, low_port: bool = False) -> None:
        self._socket_path = url if url.startswith("/") else None
        try:
            parts = urlsplit(with_scheme("localhost" if self._socket_path else url))
            self._port = parts.port or 80
            if parts.scheme != "http" or not parts.hostname or not parts.geturl().isascii():
                raise ValueError
        except ValueError:
            raise BadUsage(_BAD_URL) from None
        self._host = parts.hostname
        self._prefix = parts.path.rstrip("/")
        self._deadline = deadline
        self._low_port = low_port
        self._patience = 1.0
        self.name = self._socket_path or parts.netloc.rpartition("@")[2]

    def request(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        silence: str = "",
    ) -> tuple[int, bytes]:
        """A final status and its body. `silence` is the likely cause if no reply comes."""
        try:
            with closing(http.client.HTTPConnection(self._host, self._port)) as connection:
                make_strict(connection, self._seconds_left)
                connection.sock = self._connect()
                connection.sock.settimeout(self._deadline.cap(self._patience))
                connection.request(method, self._prefix + path, body, headers)
                reply = connection.getresponse()
                answer = read_body(reply, limits.USER_DATA)
        except TimeoutError:
            self._patience = min(2 * self._patience, _LONGEST_REPLY)
            raise Unreachable(f"no reply to {method} {path}{silence}") from None
        except OSError as error:
            raise Unreachable(describe_error(error)) from None
        except http.client.InvalidURL:
            raise BadUsage(_BAD_URL) from None
        except http.client.HTTPException:
            raise Transient(f"the reply to {method} {path} is cut short, or not HTTP") from None
        origin = self._socket_path or f"http://{self.name}"
        log.trace(f"{method} {origin}{self._prefix}{path.partition('?')[0]}: HTTP {reply.status}")
        if len(answer) > limits.USER_DATA:
            raise Failure(f"{self.name}: {limits.TOO_LARGE}")
        if reply.status == 429 or reply.status >= 500:
            raise Transient(f"HTTP {reply.status} for {method} {path}")
        return reply.status, answer

    def _seconds_left(self) -> float:
        return min(self._patience, self._deadline.remaining())

    def _targets(self) -> list[tuple[int, Any]]:
        if self._socket_path:
            return [(socket.AF_UNIX, node.path(self._socket_path))]
        if self._host.startswith("fe80:") and "%" not in self._host:
            # Nothing says which link a link-local address is on, so every link is tried.
            links = [index for index, _ in socket.if_nameindex()]
            return [(socket.AF_INET6, (self._host, self._port, 0, index)) for index in links]
        return addresses(self._host, self._port, self._deadline.remaining)

    def _connect(self) -> socket.socket:
        """The kernel repeats a lost SYN only after a second, so each poll starts a new attempt."""
        targets = self._targets()
        end = time.monotonic() + self._deadline.cap(_CONNECT_TIMEOUT)
        pending: list[socket.socket] = []
        with ExitStack() as sockets:
            while time.monotonic() < end:
                code = 0
                for family, address in targets:
                    attempt = sockets.enter_context(socket.socket(family))
                    attempt.setblocking(False)
                    if self._low_port:
                        _bind_low_port(attempt)
                    code = attempt.connect_ex(address)
                    if code in (0, errno.EINPROGRESS):
                        pending.append(attempt)
                while pending and (ready := select.select([], pending, [], POLL)[1]):
                    for attempt in ready:
                        code = attempt.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                        if not code:
                            return attempt.dup()
                        pending.remove(attempt)
                if not pending:
                    raise Unreachable(os.strerror(code))
        raise Unreachable("the connection timed out")


def with_scheme(url: str) -> str:
    return url.strip() if "://" in url else f"http://{url.strip()}"


def _bind_low_port(attempt: socket.socket) -> None:
    """A source port below 1024 shows the service that root is asking."""
    for port in _LOW_PORTS:
        try:
            return attempt.bind(("", port))
        except PermissionError:
            raise Failure("this service answers only a port below 1024; run as root") from None
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    raise Transient("every source port below 1024 is in use")
