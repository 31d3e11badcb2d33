"""The Secrets that make Kubernetes accept a join token."""

import base64
import time
from collections.abc import Iterable
from contextlib import suppress

from ebc_cluster.host import tokens
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes.api import Api, Conflict, NotFound
from ebc_core.runtime import report

_SECRETS = "/api/v1/namespaces/kube-system/secrets"
_AS_KUBEADM_MAKES_IT = {
    "usage-bootstrap-authentication": "true",
    "usage-bootstrap-signing": "true",
    "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
}


def token_id(cluster_token: str) -> str:
    """The public half of the join token."""
    return tokens.join_token(cluster_token).partition(".")[0]


def _encoded(fields: dict[str, str]) -> dict[str, str]:
    return {name: base64.b64encode(text.encode()).decode() for name, text in fields.items()}


def create(api: Api, member: Member, model: dict[str, str] | None = None) -> None:
    """Have Kubernetes accept the join token, for join-token-ttl from now if that is set.

    `model` is the data of an earlier token, whose groups and expiry carry over.
    """
    ttl = member.settings.bootstrap.join_token_ttl
    expiry = _encoded({"expiration": report.timestamp(time.time() + ttl)} if ttl else {})
    public, _, secret = tokens.join_token(member.token).partition(".")
    own = _encoded({"token-id": public, "token-secret": secret})
    content = {
        "metadata": {"name": f"bootstrap-token-{public}"},
        "type": "bootstrap.kubernetes.io/token",
        "data": (model or _encoded(_AS_KUBEADM_MAKES_IT)) | own | expiry,
    }
    try:
        api.create(_SECRETS, content)
    except Conflict:
        if expiry:
            api.patch(f"{_SECRETS}/bootstrap-token-{public}", {"data": expiry})


def replace(api: Api, member: Member, old_ids: Iterable[str]) -> bool:
    """Replace the old join tokens, and return whether Kubernetes has the new one.

    The new one is made first, so that a kill loses neither. A cluster that uses no join token is
    given none.
    """
    for old_id in set(old_ids) - {token_id(member.token)}:
        path = f"{_SECRETS}/bootstrap-token-{old_id}"
        with suppress(NotFound):
            create(api, member, api.get(path).data)
            api.delete(path)
    steps = member.settings.bootstrap
    texts = *(steps.init_command or ()), *(steps.join_command or ()), steps.config or ""
    if any("{join-token}" in text for text in texts):
        create(api, member)
    try:
        api.get(f"{_SECRETS}/bootstrap-token-{token_id(member.token)}")
    except NotFound:
        return False
    return True
