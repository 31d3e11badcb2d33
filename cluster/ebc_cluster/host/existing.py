"""Signs of a cluster that we did not start. An init, a join, a cleanup or a wipe would harm it."""

import os

from ebc_cluster.host import phases
from ebc_cluster.host.member import Member
from ebc_cluster.host.phases import History
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure

# Only kubeadm, k3s, kubelet and etcd write these. CAs and admin.conf prove nothing, since
# `reconcile` writes them, and nor do other manifests, such as a load balancer's.
_KUBEADM = (
    "/etc/kubernetes/manifests/etcd.yaml",
    "/etc/kubernetes/manifests/kube-apiserver.yaml",
    "/etc/kubernetes/manifests/kube-controller-manager.yaml",
    "/etc/kubernetes/manifests/kube-scheduler.yaml",
    "/etc/kubernetes/kubelet.conf",
    "/etc/kubernetes/bootstrap-kubelet.conf",
    "/var/lib/etcd/member",
    "/var/lib/kubelet/pki/kubelet-client-current.pem",
)
_K3S_DATA = "/var/lib/rancher/k3s"
_IN_K3S_DATA = (
    "server/db/state.db",
    "server/db/etcd",
    "server/cred/admin.kubeconfig",
    "server/node-token",
    "server/token",
    "agent/kubelet.kubeconfig",
    "agent/client-kubelet.crt",
)
_K3S_KUBECONFIG = "/etc/rancher/k3s/k3s.yaml"


class ForeignCluster(Failure):
    def __init__(self, finding: str) -> None:
        super().__init__(
            f"{finding}, so no init, join, cleanup or wipe is run. To keep that cluster, run "
            "`ebc-cluster adopt` on a server, or remove init-command and join-command; to give it "
            "up, reset the node yourself, for example with `kubeadm reset`, and run "
            "`ebc-cluster bootstrap --retry`"
        )


def refuse_foreign(member: Member) -> None:
    if finding := foreign(member):
        raise ForeignCluster(finding)


def foreign(member: Member) -> str | None:
    """A sentence that lists the signs. None if there are none, or if we may have left them."""
    mark, history = phases.read(member), History.load()
    if mark.phase in ("initialised", "finished"):
        return None
    if history.attempt and history.may_have_leftovers and mark.attempt in ("", history.attempt):
        return None
    if not (found := signs(member)):
        return None
    return f"this node shows signs of a cluster that ebc-cluster did not start ({', '.join(found)})"


def is_in_cluster(member: Member) -> bool:
    """False only for a node that has an init or a join ahead of it."""
    steps = member.settings.bootstrap
    if not (steps.init_command or steps.join_command):
        return True
    return phases.read(member).phase in ("initialised", "finished") or bool(foreign(member))


def note_if_clean(member: Member) -> None:
    """Once a failed attempt has left no sign, any that appears later is someone else's work."""
    if not signs(member):
        History.update(may_have_leftovers=False)


def signs(member: Member) -> list[str]:
    """Return the files that only a cluster leaves, whoever has started it."""
    settings, k3s_folders = member.settings, [_K3S_DATA]
    if settings.profile == "k3s" and settings.pki_dir:
        k3s_folders.append(os.path.dirname(os.path.normpath(settings.pki_dir)))
    k3s = [os.path.join(folder, name) for folder in k3s_folders for name in _IN_K3S_DATA]
    # The settings may have us read or write one of these paths ourselves.
    ours = {node.path(member.path(name), follow=False) for name in _profile_files(member)}
    ours |= {node.path(settings.token_file, follow=False)} if settings.token_file else set()
    url = settings.datastore if isinstance(settings.datastore, str) else ""
    database = url.strip().removeprefix("sqlite://").partition("?")[0]
    ours.add(os.path.normpath(database))
    places = {name: node.path(name, follow=False) for name in (*_KUBEADM, *k3s, _K3S_KUBECONFIG)}
    return [name for name, place in places.items() if place not in ours and os.path.lexists(place)]


def _profile_files(member: Member) -> list[str]:
    return [*member.profile.files, *member.profile.kubeconfigs] if member.is_server else []
