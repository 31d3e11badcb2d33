"""JSON over TLS under the cluster's own CAs, for the API server and for etcd."""

import http.client
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from ebc_cluster.host.member import host_port
from ebc_cluster.pki import pem
from ebc_core.net.http import make_strict, read_body
from ebc_core.runtime import node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error

_Reply = TypeVar("_Reply")
_LARGEST_REPLY = 64 << 20

Endpoint = tuple[str, int]


class NotFound(Failure):
    pass


class Conflict(Failure):
    """The object exists already, or has changed since it was read."""


class Client:
    title: str  # What messages call the server.
    seconds = 5.0  # For a whole request.

    def __init__(self, endpoint: Endpoint, authority: bytes, login: bytes = b"") -> None:
        """`login` is a certificate and its key in PEM. Without it the client is anonymous."""
        self.endpoint = endpoint
        self.name = f"{self.title} at {host_port(*endpoint)}"
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            trusted = b"".join(map(pem.dump_certificate, pem.certificates(authority)))
            self._tls.load_verify_locations(cadata=trusted.decode())
            if login:
                pem.load_into(self._tls, login)
        except (pem.Unusable, ssl.SSLError):
            raise Failure(f"the CA or the client certificate for {self.name} is damaged") from None

    def _call(
        self, method: str, path: str, content: object, kind: type[_Reply], accept: str = ""
    ) -> _Reply:
        headers = {
            "Accept": accept or "application/json",
            "Content-Type": f"application/{'merge-patch+' * (method == 'PATCH')}json",
        }
        body = None if content is None else msgspec.json.encode(content)
        try:
            return msgspec.json.decode(self._request(method, path, body, headers), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise Failure(f"{self.name} sent a reply to {path} that cannot be read") from None

    def _request(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> bytes:
        seconds_left = Deadline(min(node.timeout(), self.seconds)).remaining
        with self._reply(method, path, body, headers, seconds_left) as reply:
            return read_body(reply, _LARGEST_REPLY)

    @contextmanager
    def _reply(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        seconds_left: Callable[[], float],
    ) -> Iterator[http.client.HTTPResponse]:
        """Give a successful reply, whose body the block reads."""
        connection = http.client.HTTPSConnection(*self.endpoint, context=self._tls)
        make_strict(connection, seconds_left)
        try:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            if not 200 <= reply.status < 300:
                failure = {404: NotFound, 409: Conflict}.get(reply.status, Failure)
                refusal = f"{self.name} answers {method} {path} with HTTP {reply.status}"
                raise failure(refusal + self._reason_in(read_body(reply, _LARGEST_REPLY)))
            yield reply
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise Failure(f"{self.name} cannot be reached: {describe_error(error)}") from None
        finally:
            connection.close()

    def _reason_in(self, answer: bytes) -> str:
        """Return what to quote of an error's body. By default nothing, as it may hold a secret."""
        return ""
