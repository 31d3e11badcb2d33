"""The server's end of `ebc-cluster init`."""

import json
import socket
import ssl
import threading
import time
from contextlib import suppress

from ebc_cluster.bootstrap import messages, mtls
from ebc_cluster.host.member import split_host_port
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure

_TIMEOUT = 10.0
_MOST_UNVERIFIED = 64  # One more, and the one that has waited longest is dropped.


class Listener:
    def __init__(self, listen: str | None, token: str) -> None:
        self._context = mtls.context(token, "server")
        host, port = split_host_port(listen or f":{messages.PORT}")
        is_dual = host in ("", "::") and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if is_dual or (":" in host and host != "::") else socket.AF_INET
        try:
            place = ("" if host == "::" else host, port)
            self._socket = socket.create_server(place, family=family, dualstack_ipv6=is_dual)
        except OSError as error:
            raise Failure(f"cannot listen on port {port}: {error.strerror}") from None
        self.asked = threading.Event()
        self._changed = threading.Condition()
        self._lines: list[dict[str, str]] = []
        self._unverified: dict[ssl.SSLSocket, None] = {}
        self._callers: list[threading.Thread] = []
        threading.Thread(target=self._accept, daemon=True).start()
        log.info(f"waiting for `ebc-cluster init` on port {port}")

    def tell(self, **line: str) -> None:
        with self._changed:
            self._lines.append(line)
            self._changed.notify_all()

    def close(self, outcome: str, message: str) -> None:
        """Stop listening, and give the callers their answer."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.tell(outcome=outcome, message=message)
        for caller in list(self._callers):
            caller.join(_TIMEOUT)

    def _accept(self) -> None:
        with self._socket:
            while not any("outcome" in line for line in self._lines[-1:]):
                try:
                    plain = self._socket.accept()[0]
                    plain.settimeout(_TIMEOUT)
                    connection = self._context.wrap_socket(
                        plain, True, do_handshake_on_connect=False
                    )
                except OSError:
                    time.sleep(0.01)
                    continue
                with self._changed:
                    if len(self._unverified) >= _MOST_UNVERIFIED:
                        del self._unverified[oldest := next(iter(self._unverified))]
                        with suppress(OSError):
                            socket.socket.shutdown(oldest, socket.SHUT_RDWR)
                    self._unverified[connection] = None
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: ssl.SSLSocket) -> None:
        with connection, suppress(OSError):  # A caller that goes away does not stop an init.
            try:
                connection.do_handshake()
            finally:
                with self._changed:
                    self._unverified.pop(connection, None)
            if next(messages.lines(connection, _TIMEOUT)) == messages.REQUEST:
                connection.settimeout(_TIMEOUT)
                self._callers.append(threading.current_thread())
                self.asked.set()
                self._stream(connection)

    def _stream(self, connection: ssl.SSLSocket) -> None:
        """Send all progress from its first line, so that a caller who reconnects misses nothing."""
        sent = 0
        while True:
            with self._changed:
                if len(self._lines) == sent:
                    self._changed.wait(_TIMEOUT)
                lines, sent = self._lines[sent:], len(self._lines)
            for line in lines or [{}]:
                connection.sendall(json.dumps(line).encode() + b"\n")
                if "outcome" in line:
                    return
