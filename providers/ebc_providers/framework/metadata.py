"""Plain HTTP to a metadata service: no proxy, no redirect, and quick to see the network come up."""

import errno
import http.client
import os
import select
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

from ebc_core.net.http import addresses, make_strict, read_body
from ebc_core.runtime import limits, log, node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import BadUsage, Failure, describe_error
from ebc_core.runtime.retry import POLL, Transient, Unreachable, retry

_CONNECT_TIMEOUT = 2.0
_LONGEST_REPLY = 16.0


class Endpoint:
    """One address of a service."""

    def __init__(self, url: str, deadline: Deadline) -> None:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            self._port = parts.port or 80
            if parts.scheme != "http" or not parts.hostname or not parts.hostname.isascii():
                raise ValueError
        except ValueError:
            raise BadUsage("a metadata endpoint must look like http://HOST[:PORT]") from None
        self._host = parts.hostname
        self._deadline = deadline
        self._patience = 1.0
        self.name = parts.netloc.rpartition("@")[2]

    def request(
        self, method: str, path: str, headers: dict[str, str], silence: str = ""
    ) -> tuple[int, bytes]:
        """A final status and its body. `silence` is the likely cause if no reply comes."""
        try:
            with closing(http.client.HTTPConnection(self._host, self._port)) as connection:
                make_strict(connection, self._seconds_left)
                connection.sock = _connect(self._host, self._port, self._deadline)
                connection.sock.settimeout(self._deadline.cap(self._patience))
                connection.request(method, path, headers=headers)
                reply = connection.getresponse()
                body = read_body(reply, limits.USER_DATA)
        except TimeoutError:
            self._patience = min(2 * self._patience, _LONGEST_REPLY)
            raise Unreachable(f"no reply to {method} {path}{silence}") from None
        except OSError as error:
            raise Unreachable(describe_error(error)) from None
        except http.client.InvalidURL:
            raise BadUsage("a metadata endpoint must look like http://HOST[:PORT]") from None
        except http.client.HTTPException:
            raise Transient(f"the reply to {method} {path} is cut short, or not HTTP") from None
        if len(body) > limits.USER_DATA:
            raise Failure(f"{self.name}: {limits.TOO_LARGE}")
        if reply.status == 429 or reply.status >= 500:
            raise Transient(f"HTTP {reply.status} for {method} {path}")
        return reply.status, body

    def _seconds_left(self) -> float:
        return min(self._patience, self._deadline.remaining())


def default_addresses(addresses: list[str], variable: str) -> list[str]:
    """A platform's own addresses, or none under --root. `variable` names another."""
    if node.is_live():
        return addresses
    log.info(f"no data: no default address is contacted under --root; set {variable} to one")
    return []


def fetch(
    service: str, urls: Sequence[str], conversation: Callable[[Endpoint], bytes | None]
) -> bytes | None:
    """Hold the conversation with every address at once. The first final answer counts."""
    deadline = Deadline()
    outcomes: list[bytes | Failure | None] = []
    settled = threading.Semaphore(0)

    def ask(endpoint: Endpoint) -> None:
        try:
            what = f"{service} at {endpoint.name}"
            outcomes.append(retry(lambda: conversation(endpoint), what, deadline))
        except Failure as failure:
            outcomes.append(failure)
        finally:
            settled.release()

    for endpoint in [Endpoint(url, deadline) for url in urls]:
        threading.Thread(target=ask, args=[endpoint], daemon=True).start()
    for _ in urls:
        settled.acquire()
        for outcome in outcomes:
            if not isinstance(outcome, Transient):
                deadline.cancel()
                if isinstance(outcome, Failure):
                    raise outcome
                return outcome
    raise Failure("; ".join(map(str, outcomes)) or f"{service} could not be asked")


def _connect(host: str, port: int, deadline: Deadline) -> socket.socket:
    """The kernel repeats a lost SYN only after a second, so start a new attempt at every poll."""
    targets = addresses(host, port, deadline.remaining)
    end = time.monotonic() + deadline.cap(_CONNECT_TIMEOUT)
    pending: list[socket.socket] = []
    with ExitStack() as sockets:
        while time.monotonic() < end:
            code = 0
            for family, address in targets:
                attempt = sockets.enter_context(socket.socket(family))
                attempt.setblocking(False)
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
