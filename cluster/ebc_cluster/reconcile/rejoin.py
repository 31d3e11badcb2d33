"""After a restore on another server: set this one's data aside, so that it joins as a new server.

Otherwise the servers that come back could make a quorum, and run the old cluster beside the new.
"""

from ebc_cluster.host import kubeadm, phases
from ebc_cluster.host.member import Member
from ebc_cluster.host.phases import History
from ebc_cluster.kubernetes import kubelet, static_pods
from ebc_cluster.pki import disk
from ebc_cluster.snapshots import data
from ebc_cluster.sync.record import SyncState
from ebc_core import state
from ebc_core.runtime import files, log, node, systemd

_KUBELET_LOGINS = (kubelet.KUBECONFIG, "/etc/kubernetes/bootstrap-kubelet.conf", kubelet.CLIENT)


def is_due() -> bool:
    synced = SyncState.load()
    return (synced.server_id or synced.name) in synced.superseded


def step_aside(member: Member) -> None:
    """Move away all that `kubeadm join` must not find. A run that is cut short is repeated."""
    synced = SyncState.load()
    kept = f"{state.CLUSTER_BACKUPS}/etcd-{synced.server_id or synced.name}"
    log.warn(f"the cluster was restored on another server; moving this one's etcd data to {kept}")
    files.make_directory(node.path(state.CLUSTER_BACKUPS), 0o700)
    for path in (*map(kubeadm.manifest_path, kubeadm.PODS), *_KUBELET_LOGINS):
        if (content := disk.content(path)) is not None:
            files.write(node.path(f"{kept}/{path.rpartition('/')[2]}"), content)
    manifest = disk.content(f"{kept}/etcd.yaml") or b""
    static_pods.stop(member, data.folder(manifest))
    data.set_aside(manifest, kept)
    data.tidy(manifest)
    state.remove(state.CLUSTER_RESTORE)  # One of its own, which the other has overtaken.
    for path in _KUBELET_LOGINS:
        files.remove(node.path(path, follow=False))
    static_pods.restart_kubelet()
    History.update(may_have_leftovers=False, may_be_member=False)
    phases.reset(member)
    synced.server_id = synced.name = ""
    synced.running_until = None
    synced.save()
    if member.settings.bootstrap.join_command is None:
        log.warn("join-command is not set, so join this server to the cluster yourself")
    elif systemd.is_running():
        systemd.queue("start", "ebc-cluster-bootstrap.service")
