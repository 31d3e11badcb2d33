"""Kubernetes's own etcd, as kubeadm runs it on each server: its manifest, and a small client.

This is not the datastore. The client uses etcd's JSON gateway.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from ebc_cluster.host import kubeadm
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes.client import Client, Endpoint
from ebc_cluster.pki import clients, disk, issue
from ebc_core import state
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure

MANIFEST = kubeadm.manifest_path("etcd")
CLIENT_PORT = 2379
_DATA_FOLDERS = ("/var/lib/etcd", "/var/lib/rancher/k3s/server/db/etcd")
_LOGIN_SECONDS = 600
_LONGEST_SILENCE = 60
_LONGEST_MESSAGE = 8 << 20


def flag(name: str, manifest: bytes | None = None) -> str | None:
    """Return the value of one of etcd's flags in a manifest, by default this server's."""
    pattern = rb"""--%s=([^\s"']+)""" % re.escape(name.encode())
    found = re.search(pattern, (disk.content(MANIFEST) if manifest is None else manifest) or b"")
    return found[1].decode(errors="replace") if found else None


def endpoint_of(urls: str) -> Endpoint | None:
    """Return the host and port of the first of some URLs with commas between them."""
    with suppress(ValueError):
        parts = urlsplit(urls.partition(",")[0])
        if parts.hostname:
            return parts.hostname, parts.port or CLIENT_PORT
    return None


def local_endpoint() -> Endpoint | None:
    """Return where this server's member takes clients, or None if it has no manifest."""
    return endpoint_of(flag("advertise-client-urls") or "")


def data_on_disk(member: Member) -> str | None:
    """Return the folder with a member's data, on the node or in its state, if there is one."""
    folders = [*filter(None, [flag("data-dir")]), *_DATA_FOLDERS]
    if declared := member.settings.state:
        folders += [declared.path + each for each in (*folders, "/etcd")]
    return next(filter(state.exists, (os.path.join(each, "member") for each in folders)), None)


class EtcdMember(msgspec.Struct, frozen=True):
    id: str = msgspec.field(name="ID")  # In decimal, as the gateway gives it.
    name: str = ""  # Empty until it has started.
    peer_urls: tuple[str, ...] = msgspec.field(name="peerURLs", default=())
    client_urls: tuple[str, ...] = msgspec.field(name="clientURLs", default=())
    is_learner: bool = msgspec.field(name="isLearner", default=False)

    @property
    def address(self) -> str:
        """The host of its peer URL."""
        return (endpoint_of(",".join(self.peer_urls)) or ("", 0))[0]


class _Members(msgspec.Struct):
    members: list[EtcdMember]


class _Reply(msgspec.Struct):
    header: dict[str, object]


class _Status(msgspec.Struct):
    version: str


class _Blob(msgspec.Struct):
    blob: bytes = b""


class _Streamed(msgspec.Struct):
    result: _Blob


class Etcd(Client):
    title = "etcd"
    seconds = 3.0

    @classmethod
    def at(cls, member: Member, endpoint: Endpoint) -> "Etcd":
        """Return a client with a certificate made for the occasion, or else with kubeadm's."""
        if state.exists(member.path("etcd/ca.key")):
            issuer = clients.read_issuer(member, "etcd/ca")
            login = clients.make(issuer, issue.subject("ebc-cluster"), _LOGIN_SECONDS)
            return cls(endpoint, issuer.bundle, b"".join(login))
        names = ("ca.crt", "healthcheck-client.crt", "healthcheck-client.key")
        authority, *own = (disk.content(member.path(f"etcd/{name}")) or b"" for name in names)
        if not authority:
            raise Failure(f"there is no {member.path('etcd/ca.crt')} to ask etcd with")
        return cls(endpoint, authority, b"\n".join(own))

    def members(self) -> list[EtcdMember]:
        """Return the members. This needs no quorum, and without one it may be out of date."""
        return self._call("POST", "/v3/cluster/member/list", {}, _Members).members

    def require_quorum(self) -> None:
        """Raise unless this member is part of a quorum, which a linearizable read proves."""
        self._call("POST", "/v3/kv/range", {"key": b"health"}, _Reply)

    def version(self) -> str:
        return self._call("POST", "/v3/maintenance/status", {}, _Status).version

    def snapshot(self) -> Iterator[bytes]:
        """Yield this member's database in pieces. The last is the SHA-256 of those before it."""
        digest, piece, seconds = hashlib.sha256(), b"", min(node.timeout(), _LONGEST_SILENCE)
        with self._reply("POST", "/v3/maintenance/snapshot", b"{}", {}, lambda: seconds) as reply:
            while line := reply.readline(_LONGEST_MESSAGE):
                digest.update(piece)
                try:
                    piece = msgspec.json.decode(line, type=_Streamed).result.blob
                except (msgspec.DecodeError, UnicodeError):
                    reason = self._reason_in(line)
                    raise Failure(f"{self.name} has broken off its snapshot{reason}") from None
                yield piece
        if piece != digest.digest():
            raise Failure(f"{self.name} has sent a snapshot that is damaged or cut short")

    def remove(self, which: EtcdMember) -> None:
        self._call("POST", "/v3/cluster/member/remove", {"ID": which.id}, _Reply)

    def set_peer_urls(self, which: EtcdMember, urls: list[str]) -> None:
        self._call("POST", "/v3/cluster/member/update", {"ID": which.id, "peerURLs": urls}, _Reply)

    def _reason_in(self, answer: bytes) -> str:
        found = re.search(rb"etcdserver: [ -!#-~]{1,120}", answer)
        return f" ({found[0].decode()})" if found else ""
