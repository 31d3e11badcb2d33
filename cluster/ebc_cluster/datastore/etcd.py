"""etcd, through its JSON gateway: http(s)://HOST:PORT, or several with commas."""

import base64
import http.client
import json
from contextlib import closing
from typing import Any
from urllib.parse import SplitResult

from ebc_cluster.datastore import K3S_PREFIX, tls
from ebc_core.runtime.errors import Failure, sentence
from ebc_core.runtime.retry import Transient
from ebc_core.userdata.fetch import resource
from ebc_core.userdata.schema.cluster import Cluster

_PREFIX = "/early-boot-config/"
_PATIENCE = 3  # Short, since the next endpoint may be well.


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
        self._tls = tls.context(settings) if "https://" in self.name else None

    def get(self, key: str) -> bytes | None:
        return self._range(key=_PREFIX + key).get(_PREFIX + key)

    def swap(self, key: str, old: bytes | None, new: bytes) -> bool:
        name = {"key": _encoded(_PREFIX + key)}
        absent = {"target": "CREATE", "create_revision": "0"}
        test = absent if old is None else {"target": "VALUE", "value": _encoded(old)}
        put = {"request_put": name | {"value": _encoded(new)}}
        return bool(
            self._post("txn", {"compare": [name | test], "success": [put]}).get("succeeded")
        )

    def k3s_rows(self) -> dict[str, bytes]:
        return self._range(key=f"{K3S_PREFIX}/", range_end=f"{K3S_PREFIX}0")

    def _range(self, **bounds: str) -> dict[str, bytes]:
        reply = self._post("range", {name: _encoded(key) for name, key in bounds.items()})
        return {
            base64.b64decode(row["key"]).decode(errors="replace"): base64.b64decode(
                row.get("value", "")
            )
            for row in reply.get("kvs", ())
        }

    def _post(self, method: str, request: dict[str, Any]) -> dict[str, Any]:
        reasons = []
        for endpoint in list(self._endpoints):
            try:
                return self._ask(endpoint, method, json.dumps(request))
            except Transient as failure:
                reasons.append(f"{endpoint.netloc}: {failure}")
                self._endpoints = sorted(self._endpoints, key=endpoint.__eq__)  # Last, from now on.
        raise Transient("; ".join(reasons))

    def _ask(self, endpoint: SplitResult, method: str, request: str) -> dict[str, Any]:
        host, port = endpoint.hostname or "", endpoint.port or 2379
        connection = (
            http.client.HTTPSConnection(host, port, timeout=_PATIENCE, context=self._tls)
            if endpoint.scheme == "https"
            else http.client.HTTPConnection(host, port, timeout=_PATIENCE)
        )
        try:
            with closing(connection):
                connection.request("POST", f"/v3/kv/{method}", request)
                reply = connection.getresponse()
                body = reply.read()
        except (OSError, http.client.HTTPException) as error:
            raise Transient(sentence(error)) from None
        try:
            answer = dict(json.loads(body))
        except (ValueError, TypeError):
            answer = {}
        # Without the header, some other server's 200 would pass for an empty datastore.
        if reply.status == 200 and "header" in answer:
            return answer
        reason = f"HTTP {reply.status}: {answer.get('message', 'not an answer of etcd v3')}"[:200]
        if reply.status in (408, 429) or reply.status >= 500:
            raise Transient(reason)
        raise Failure(f"the datastore {endpoint.netloc} refuses: {reason}; check cluster.datastore")
