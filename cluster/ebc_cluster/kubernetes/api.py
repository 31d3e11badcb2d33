"""A small client of the Kubernetes API."""

import http.client
import ssl
from typing import Any, TypeVar

import msgspec

from ebc_cluster.host.member import Member, host_port
from ebc_cluster.pki import clients, issue, pem
from ebc_core.net.http import make_strict, read_body
from ebc_core.runtime import node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error

_Reply = TypeVar("_Reply")
_TIMEOUT = 5.0
_LARGEST_REPLY = 64 << 20
_LOGIN_SECONDS = 600
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class NotFound(Failure):
    pass


class Conflict(Failure):
    """The object exists already, or has changed since it was read."""


class Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""
    annotations: dict[str, str] = {}


class Object(msgspec.Struct):
    """The parts that we use of a ConfigMap, a Secret, a Node or a signing request."""

    metadata: Metadata
    data: dict[str, str] = {}
    status: dict[str, Any] = {}


class _List(msgspec.Struct):
    items: list[Object] | None = None


class Api:
    def __init__(self, endpoint: tuple[str, int], authority: bytes, login: bytes = b"") -> None:
        """`login` is a certificate and its key in PEM. Without it the client is anonymous."""
        self._endpoint = endpoint
        self._name = f"the Kubernetes API at {host_port(*endpoint)}"
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            trusted = b"".join(map(pem.dump_certificate, pem.certificates(authority)))
            self._tls.load_verify_locations(cadata=trusted.decode())
            if login:
                pem.load_into(self._tls, login)
        except (pem.Unusable, ssl.SSLError):
            raise Failure(f"the CA or the client certificate for {self._name} is damaged") from None

    @classmethod
    def as_administrator(cls, member: Member, endpoint: tuple[str, int] | None = None) -> "Api":
        """With a certificate made for the occasion, which needs no role binding."""
        issuer = clients.read_issuer(member, "ca")
        subject = issue.subject("ebc-cluster", ["system:masters"])
        login = b"".join(clients.make(issuer, subject, _LOGIN_SECONDS))
        return cls(endpoint or member.endpoint, issuer.bundle, login)

    def require_ready(self) -> None:
        """The API server's own checks include a read through etcd, which needs a quorum."""
        self._request("GET", "/readyz", None, {})

    def get(self, path: str) -> Object:
        return self._call("GET", path, None, Object)

    def list_metadata(self, path: str) -> list[Metadata]:
        return [each.metadata for each in self._call("GET", path, None, _List).items or ()]

    def create(self, path: str, content: dict[str, Any]) -> Object:
        return self._call("POST", path, content, Object)

    def patch(self, path: str, changes: dict[str, Any]) -> None:
        self._call("PATCH", path, changes, object)

    def delete(self, path: str) -> None:
        self._call("DELETE", path, None, object)

    def _call(self, method: str, path: str, content: object, kind: type[_Reply]) -> _Reply:
        headers = {
            "Accept": _ONLY_METADATA if kind is _List else "application/json",
            "Content-Type": f"application/{'merge-patch+' * (method == 'PATCH')}json",
        }
        body = None if content is None else msgspec.json.encode(content)
        try:
            return msgspec.json.decode(self._request(method, path, body, headers), type=kind)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise Failure(f"{self._name} sent a reply to {path} that cannot be read") from None

    def _request(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> bytes:
        connection = http.client.HTTPSConnection(*self._endpoint, context=self._tls)
        make_strict(connection, Deadline(min(node.timeout(), _TIMEOUT)).remaining)
        try:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            answer = read_body(reply, _LARGEST_REPLY)
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise Failure(f"{self._name} cannot be reached: {describe_error(error)}") from None
        finally:
            connection.close()
        if not 200 <= reply.status < 300:
            failure = {404: NotFound, 409: Conflict}.get(reply.status, Failure)
            raise failure(f"{self._name} answers {method} {path} with HTTP {reply.status}")
        return answer
