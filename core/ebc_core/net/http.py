"""Makes `http.client` refuse a reply that is cut short, and keep to a deadline.

Left alone, it takes the end of the connection for the end of the headers, so half a header line
becomes an empty success. Its timeout also starts again at each byte, so a server that trickles can
hold it for ever.
"""

import email.errors
import functools
import http.client
import io
import socket
import threading
from collections.abc import Callable
from typing import Any

SecondsLeft = Callable[[], float]


def make_strict(connection: http.client.HTTPConnection, seconds_left: SecondsLeft) -> None:
    """Call this before the first request. `seconds_left` is asked before every wait.

    When it gives 0, the request or the read raises TimeoutError. A reply that is cut short or
    malformed raises an HTTPException; read its body with `read_body` to keep that true.
    """
    vars(connection).update(
        response_class=functools.partial(_StrictReply, seconds_left=seconds_left),
        _create_connection=lambda address, *_: connect(address[0], address[1], seconds_left),
    )


def read_body(reply: http.client.HTTPResponse, limit: int) -> bytes:
    """The whole body or, if that is longer than `limit`, its first `limit` + 1 bytes."""
    body = bytearray()
    while len(body) <= limit and (chunk := reply.read1(min(1 << 16, limit + 1 - len(body)))):
        body += chunk
    if len(body) <= limit and reply.length:
        raise http.client.IncompleteRead(b"")
    return bytes(body)


def addresses(host: str, port: int, seconds_left: SecondsLeft) -> list[tuple[int, Any]]:
    """Each family and socket address of a host. The resolver may hang early in a boot."""
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            socket.inet_pton(family, host)
        except OSError:
            continue
        return [(family, (host, port))]
    answers: list[Any] = []

    def resolve() -> None:
        try:
            answers.append(socket.getaddrinfo(host.encode(), port, type=socket.SOCK_STREAM))
        except OSError as error:
            answers.append(error)

    (resolver := threading.Thread(target=resolve, daemon=True)).start()
    resolver.join(_timeout(seconds_left))
    if not answers:
        raise OSError(f"the name {host} was not resolved in time")
    if isinstance(answers[0], OSError):
        raise answers[0]
    return [(family, address) for family, *_, address in answers[0]]


def _timeout(seconds_left: SecondsLeft) -> float:
    if (seconds := seconds_left()) <= 0:
        raise TimeoutError("timed out")
    return seconds


def connect(host: str, port: int, seconds_left: SecondsLeft) -> socket.socket:
    """The addresses share the time that is left, so that a dead one does not hide the next."""
    untried = addresses(host, port, seconds_left)
    while True:
        family, address = untried.pop(0)
        try:
            with socket.socket(family) as attempt:
                attempt.settimeout(_timeout(seconds_left) / (len(untried) + 1))
                attempt.connect(address)
                attempt.settimeout(_timeout(seconds_left))
                return attempt.dup()
        except OSError:
            if not untried:
                raise


class _TimedStream(io.RawIOBase):
    def __init__(self, sock: socket.socket, seconds_left: SecondsLeft) -> None:
        self._socket, self._seconds_left = sock, seconds_left
        self._stream = sock.makefile("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._socket.settimeout(_timeout(self._seconds_left))
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


class _WholeLines(io.BufferedReader):
    """Only the status, the headers and the sizes of chunks are read as lines."""

    _started = False

    def readline(self, size: int | None = -1, /) -> bytes:
        line = super().readline(size)
        # With no byte at all, http.client says that the server hung up, which is more exact.
        self._started = self._started or bool(line)
        if self._started and not line.endswith(b"\n"):
            raise http.client.IncompleteRead(b"")
        return line


class _StrictReply(http.client.HTTPResponse):
    def __init__(
        self, sock: socket.socket, *arguments: Any, seconds_left: SecondsLeft, **options: Any
    ) -> None:
        super().__init__(sock, *arguments, **options)
        self.fp.close()
        self.fp = _WholeLines(_TimedStream(sock, seconds_left))

    def begin(self) -> None:
        """Each fault refused here would hide where the body ends, and so that it was cut."""
        super().begin()
        lengths = {value.strip() for value in self.headers.get_all("Content-Length", [])}
        if (
            email.errors.MissingHeaderBodySeparatorDefect in map(type, self.headers.defects)
            or (not self.chunked and lengths and (self.length is None or len(lengths) > 1))
            or self.headers.get("Transfer-Encoding", "identity").lower()
            not in ("identity", "chunked")
        ):
            self.close()
            raise http.client.HTTPException("the headers do not say where the body ends")
