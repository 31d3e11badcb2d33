"""HTTP to etcd with `requests`: kept connections, our own TLS trust, and whole replies in time."""

import http.client
import socket
import ssl
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection

from ebc_core.net.http import connect, make_strict
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import describe_error
from ebc_core.runtime.retry import Transient

# For connecting, and again for the whole reply. Short, since the next endpoint may be well.
_TIMEOUT = 3
_LARGEST_REPLY = 32 << 20


class _StrictConnection(HTTPConnection):
    def getresponse(self) -> Any:
        """Read the reply strictly, and under one deadline.

        `requests` alone restarts its timeout at each byte, and takes cut headers as whole.
        """
        make_strict(self, Deadline(_TIMEOUT).remaining)
        return super().getresponse()


class _StrictTlsConnection(_StrictConnection, HTTPSConnection):
    def connect(self) -> None:
        """Connect with TLS, and check the server's name or address.

        urllib3 1.26 keeps an IP address from our context, which then cannot check the name.
        """
        assert self.ssl_context
        plain = connect(self.host, self.port, Deadline(_TIMEOUT).remaining)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = self.ssl_context.wrap_socket(plain, server_hostname=self.host)
        self.is_verified = True


class _Adapter(HTTPAdapter):
    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self._tls = tls

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        """Sets up the pool before each request. The original would add its own CAs to ours."""
        if conn.scheme == "https":
            conn.ConnectionCls = _StrictTlsConnection
            conn.conn_kw["ssl_context"] = self._tls
        else:
            conn.ConnectionCls = _StrictConnection


class Session:
    """It uses the adapter directly, which reads no proxy or .netrc and follows no redirect."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._adapter = _Adapter(tls)

    def post(self, url: str, text: str) -> tuple[int, bytes]:
        """The status and the body. Raises Transient if no whole reply comes."""
        body = bytearray()
        try:
            request = requests.Request("POST", url, data=text.encode()).prepare()
            with self._adapter.send(request, stream=True, timeout=_TIMEOUT) as reply:
                reply.raw.enforce_content_length = True  # Not the default in urllib3 1.26.
                for chunk in reply.iter_content(1 << 16):
                    body += chunk
                    if len(body) > _LARGEST_REPLY:
                        raise Transient("the reply is over 32 MiB")
        except OSError as error:  # Which every error of `requests` is.
            raise Transient(_reason(error)) from None
        return reply.status_code, bytes(body)


def _reason(error: Exception) -> str:
    """Describe the innermost error, which `requests` and urllib3 wrap in several of their own."""
    while isinstance(cause := error.__cause__ or error.__context__, Exception):
        if isinstance(error, http.client.IncompleteRead):
            break
        error = cause
    if isinstance(error, http.client.IncompleteRead):
        return "the reply was cut short"
    return describe_error(error)
