"""A small client of the Kubernetes API."""

from typing import Any

import msgspec

from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes.client import Client, Endpoint
from ebc_cluster.kubernetes.client import Conflict as Conflict
from ebc_cluster.kubernetes.client import NotFound as NotFound
from ebc_cluster.pki import clients, issue

_LOGIN_SECONDS = 600
_ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class Metadata(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""
    annotations: dict[str, str] = {}
    labels: dict[str, str] = {}


class Object(msgspec.Struct):
    """The parts that we use of a ConfigMap, a Secret, a Node or a signing request."""

    metadata: Metadata
    data: dict[str, str] = {}
    status: dict[str, Any] = {}


class _List(msgspec.Struct):
    items: list[Object] | None = None


class Api(Client):
    title = "the Kubernetes API"

    @classmethod
    def as_administrator(cls, member: Member, endpoint: Endpoint | None = None) -> "Api":
        """Return a client with a certificate made for the occasion, which needs no role binding."""
        authority, issuer = clients.api_authorities(member)
        subject = issue.subject("ebc-cluster", ["system:masters"])
        login = b"".join(clients.make(issuer, subject, _LOGIN_SECONDS))
        return cls(endpoint or member.endpoint, authority, login)

    def require_ready(self) -> None:
        """The API server's own checks include a read through etcd, which needs a quorum."""
        self._request("GET", "/readyz", None, {})

    def get(self, path: str) -> Object:
        return self._call("GET", path, None, Object)

    def list_metadata(self, path: str) -> list[Metadata]:
        listed = self._call("GET", path, None, _List, _ONLY_METADATA)
        return [each.metadata for each in listed.items or ()]

    def create(self, path: str, content: dict[str, Any]) -> Object:
        return self._call("POST", path, content, Object)

    def patch(self, path: str, changes: dict[str, Any]) -> None:
        self._call("PATCH", path, changes, object)

    def delete(self, path: str) -> None:
        self._call("DELETE", path, None, object)
