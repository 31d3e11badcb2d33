"""The ConfigMap `cluster-info`, from which joining nodes and our workers learn the CAs to trust.

Annotations on it say which stage of a rekey it shows. A worker answers with one on its Node.
"""

import base64
import re
from collections.abc import Container
from typing import NamedTuple

from ebc_cluster.kubernetes.api import Api, Conflict, Metadata
from ebc_cluster.sync.record import Rekey
from ebc_core.runtime.errors import Failure

_PATH = "/api/v1/namespaces/kube-public/configmaps/cluster-info"
_NODES = "/api/v1/nodes"
_STEP, _STAGE = "early-boot-config/rekey-step", "early-boot-config/rekey-stage"
_AUTHORITY = re.compile(r"(?<=certificate-authority-data: )(?:[A-Za-z0-9+/=]{4})+")
_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_TRIES = 5


class Published(NamedTuple):
    step: int  # 0 if the CA has never had a new key.
    stage: str
    bundle: bytes


def _step(metadata: Metadata) -> int:
    text = metadata.annotations.get(_STEP, "")
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else 0


def read(api: Api) -> Published:
    found = api.get(_PATH)
    encoded = _AUTHORITY.search(found.data.get("kubeconfig", ""))
    try:
        bundle = base64.b64decode(encoded[0]) if encoded else b""
    except ValueError:
        bundle = b""
    return Published(_step(found.metadata), found.metadata.annotations.get(_STAGE, ""), bundle)


def publish(api: Api, rekey: Rekey, bundle: bytes) -> None:
    """Never over a later stage, which a quicker server may have published."""
    for _ in range(_TRIES):
        found = api.get(_PATH)
        old = found.data.get("kubeconfig", "")
        new, count = _AUTHORITY.subn(base64.b64encode(bundle).decode(), old)
        if not count:
            raise Failure("cluster-info has no certificate-authority-data to replace")
        if _step(found.metadata) > rekey.step or (_step(found.metadata), old) == (rekey.step, new):
            return None
        metadata = {
            "resourceVersion": found.metadata.resource_version,
            "annotations": {_STEP: str(rekey.step), _STAGE: rekey.stage},
        }
        try:
            return api.patch(_PATH, {"metadata": metadata, "data": {"kubeconfig": new}})
        except Conflict:
            continue
    raise Failure("cluster-info keeps changing")


def acknowledge(api: Api, node_name: str, step: int) -> None:
    api.patch(f"{_NODES}/{node_name}", {"metadata": {"annotations": {_STEP: str(step)}}})


def control_plane_nodes(api: Api) -> list[str]:
    listed = api.list_metadata(f"{_NODES}?labelSelector={_CONTROL_PLANE}")
    return [each.name for each in listed if _CONTROL_PLANE in each.labels]


def nodes_behind(api: Api, step: int, servers: Container[str]) -> list[str]:
    """Return the Nodes, other than these servers, that are not at this step."""
    nodes = api.list_metadata(_NODES)
    return [each.name for each in nodes if each.name not in servers and _step(each) < step]
