"""etcd, through its JSON gateway: http(s)://HOST:PORT, or several with commas."""

import base64
import json
import re
from typing import Any
from urllib.parse import SplitResult

import msgspec

from ebc_cluster.datastore import K3S_PREFIX, session, tls
from ebc_cluster.host.member import host_port
from ebc_core.net import resource
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient
from ebc_core.sections.cluster import Cluster

_PREFIX = "/early-boot-config/"
_ASKS_FOR_A_USER = rb"user name is empty|etcdserver: permission denied|CommonName of client"


class _Row(msgspec.Struct):
    key: bytes
    value: bytes = b""


class _Answer(msgspec.Struct):
    header: dict[str, Any] | None = None
    kvs: list[_Row] = []
    succeeded: bool = False
    message: str = ""


def _encoded(value: str | bytes) -> str:
    return base64.b64encode(value.encode() if isinstance(value, str) else value).decode()


class Etcd:
    def __init__(self, urls: str, settings: Cluster) -> None:
        try:
            self._endpoints = [resource.split(url) for url in urls.replace(",", " ").split()]
        except Failure:
            raise Failure("each etcd endpoint must look like https://HOST:PORT") from None
        if any(endpoint.username is not None for endpoint in self._endpoints):
            raise Failure("etcd passwords are not supported; set cluster.datastore-certfile")
        self.name = ",".join(sorted(f"{each.scheme}://{each.netloc}" for each in self._endpoints))
        self._session = session.Session(tls.context(settings) if "https://" in self.name else None)

    def get(self, key: str) -> bytes | None:
        return self._range(key=_PREFIX + key).get(_PREFIX + key)

    def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        name = {"key": _encoded(_PREFIX + key)}
        absent = {"target": "CREATE", "create_revision": "0"}
        test = absent if old is None else {"target": "VALUE", "value": _encoded(old)}
        put = {"request_put": name | {"value": _encoded(new)}}
        return self._post("txn", {"compare": [name | test], "success": [put]}).succeeded

    def k3s_rows(self) -> dict[str, bytes]:
        return self._range(key=f"{K3S_PREFIX}/", range_end=f"{K3S_PREFIX}0")

    def _range(self, **bounds: str) -> dict[str, bytes]:
        reply = self._post("range", {name: _encoded(key) for name, key in bounds.items()})
        return {row.key.decode(errors="replace"): row.value for row in reply.kvs}

    def _post(self, method: str, request: dict[str, Any]) -> _Answer:
        reasons = []
        for endpoint in list(self._endpoints):
            try:
                return self._ask(endpoint, method, json.dumps(request))
            except Transient as failure:
                reasons.append(f"{endpoint.netloc}: {failure}")
                self._endpoints = sorted(self._endpoints, key=endpoint.__eq__)  # Last, from now on.
        raise Transient("; ".join(reasons))

    def _ask(self, endpoint: SplitResult, method: str, request: str) -> _Answer:
        place = host_port(endpoint.hostname or "", endpoint.port or 2379)
        status, body = self._session.post(f"{endpoint.scheme}://{place}/v3/kv/{method}", request)
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except (msgspec.ValidationError, UnicodeError, RecursionError):
            answer = _Answer()
        except msgspec.DecodeError:
            # A reply that gives no length ends with its connection, so only its JSON shows a cut.
            if status == 200 and body.lstrip()[:1] in (b"", b"{"):
                raise Transient("the reply was cut short") from None
            answer = _Answer()
        # Without the header, some other server's 200 would pass for an empty datastore.
        if status == 200 and answer.header is not None:
            return answer
        name = f"the datastore {endpoint.netloc}"
        if status != 200 and re.search(_ASKS_FOR_A_USER, body):
            raise Failure(
                f"{name} has etcd's authentication turned on, which is not supported: its JSON "
                "gateway takes no user from a certificate, and no password is sent. Use an etcd "
                "that relies on --client-cert-auth alone, or another datastore"
            )
        if status in (404, 415):
            raise Failure(
                f"{name} does not serve etcd's JSON gateway at /v3 (HTTP {status}); use etcd 3.4 "
                "or later with `enable-grpc-gateway: true`, or correct cluster.datastore"
            )
        reason = f"HTTP {status}: {answer.message or 'not an answer of etcd v3'}"[:200]
        if status in (408, 429) or status >= 500:
            raise Transient(reason)
        raise Failure(f"{name} refuses: {reason}; check cluster.datastore")
