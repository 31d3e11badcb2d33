"""`etcd restore`: make this server a cluster of one with a snapshot's data, for the others to join.

The new data is built before anything changes. From then on a journal says that a restore is under
way, and each step can be repeated.
"""

import os
import re
from contextlib import suppress

from msgspec import Struct

from ebc_cluster import eviction, guards
from ebc_cluster.guards import restoring
from ebc_cluster.host import kubeadm, phases, tokens
from ebc_cluster.host.member import Member, refuse_if_left
from ebc_cluster.kubernetes import (
    cluster_info,
    control_plane,
    etcd,
    join_tokens,
    static_pods,
)
from ebc_cluster.kubernetes.api import Api
from ebc_cluster.kubernetes.etcd import Etcd
from ebc_cluster.operations import backup, plan, restart
from ebc_cluster.pki import clients, disk, shared
from ebc_cluster.reconcile import Request, exclusively, reconcile
from ebc_cluster.snapshots import data, file
from ebc_cluster.storage import mounts
from ebc_cluster.sync import servers
from ebc_cluster.sync.record import Record, SyncState, TokenChange
from ebc_cluster.sync.records import Records
from ebc_cluster.sync.restart_lock import RestartLock
from ebc_core import state
from ebc_core.runtime import files, log, node, report
from ebc_core.runtime.errors import Failure


class _Journal(Struct):
    snapshot: str  # Its id.
    kept: str  # The name of the folder, among the backups, that takes the old data.
    manifests: dict[str, bytes]  # By pod. They are removed while the data is exchanged.


def run(path: str, token_file: str | None, force: bool, dry_run: bool) -> None:
    member = plan.load(dry_run)
    refuse_if_left()
    mounts.require(member.settings.state)
    if phases.read(member).phase in (*phases.AT_WORK, phases.FAILED):
        raise Failure("this server's init or join has not succeeded; restore on another one")
    if not os.path.isfile(path):
        raise Failure(f"{path} {'is not a regular file' if os.path.exists(path) else 'is missing'}")
    token = tokens.read(token_file) if token_file else member.token
    with open(path, "rb") as opened:
        reader = file.Reader(opened, path, token)
        header, size = reader.header, sum(map(len, reader.database()))
        log.info(f"{path} is whole: {size:,} bytes from {header.server}, of {header.created}")
        if dry_run:
            return _preview(member, _look_first(member, header, force)[0])
        with files.lock(node.path(state.CLUSTER_RESTARTING)):
            return _restore(member, reader, token, force)


def _look_first(member: Member, header: file.Header, force: bool) -> tuple[_Journal, list[str]]:
    """Return the journal, and the command that builds the data, if that is still to be done."""
    earlier = state.read_struct(state.CLUSTER_RESTORE, _Journal)
    manifests = (earlier.manifests if earlier else {}) | static_pods.manifests()
    if not (control_plane.is_kubeadm(member) and (manifest := manifests.get("etcd"))):
        raise Failure(
            f"this server has no {etcd.MANIFEST}; restore on one that has been in the cluster or, "
            "if none is left, on the first server of a new one"
        )
    if etcd.flag("wal-dir", manifest):
        raise Failure(f"{etcd.MANIFEST} has --wal-dir, which a restore does not support")
    if earlier and earlier.snapshot == header.id:
        if data.is_built(manifest):  # The old cluster may have come back since.
            guards.refuse(restoring.against_restore(member, header, manifest), force)
        return _Journal(header.id, earlier.kept, manifests), []
    if (command := data.restore_command()) is None:
        raise Failure("a restore needs etcdutl; install it from a release of etcd")
    unfinished = ["the restore of another snapshot is not finished"] if earlier else []
    guards.refuse([*restoring.against_restore(member, header, manifest), *unfinished], force)
    kept = f"etcd-{re.sub('[-:]', '', report.timestamp())}-{os.urandom(2).hex()}"
    return _Journal(header.id, kept, manifests), command


def _preview(member: Member, journal: _Journal) -> None:
    plan.step(member, "have the other servers set their data aside, and join again")
    plan.step(member, f"move etcd's data to {state.CLUSTER_BACKUPS}/{journal.kept}")
    plan.step(member, "start a cluster of this one server, with the snapshot's data")


def _restore(member: Member, reader: file.Reader, token: str, force: bool) -> None:
    journal, command = _look_first(member, reader.header, force)
    manifest, kept = journal.manifests["etcd"], f"{state.CLUSTER_BACKUPS}/{journal.kept}"
    if command:
        if earlier := state.read_struct(state.CLUSTER_RESTORE, _Journal):
            earlier.snapshot = ""  # Its data is about to be replaced, so it cannot go on.
            state.write_struct(state.CLUSTER_RESTORE, earlier)
        log.info("building etcd's new data")
        data.build(command, manifest, reader.database())
    state.write_struct(state.CLUSTER_RESTORE, journal)
    if data.is_built(manifest):
        _restore_keys(member, reader.header)
        _supersede_others(member, reader.header, token)
        log.info(f"stopping the control plane, and moving etcd's data to {kept}")
        static_pods.stop(member, data.folder(manifest))
        files.make_directory(node.path(state.CLUSTER_BACKUPS), 0o700)
        data.set_aside(manifest, kept)
        data.put_in_place(manifest)
    data.tidy(manifest)
    for pod, text in journal.manifests.items():
        if not state.exists(path := kubeadm.manifest_path(pod)):
            files.write(node.path(path), text)
    static_pods.restart_kubelet()
    try:
        restart.wait_until_ready(member)
        _remove_other_nodes(member)
    except Failure as failure:
        raise Failure(f"{failure}; mend that, and run this command again") from None
    with exclusively():  # The services have today's keys, and Kubernetes has those of the snapshot.
        synced = SyncState.load()
        synced.step_running, synced.running_until = synced.step_written, None
        synced.step_published = 0
        synced.save()
    reconcile(member, Request())
    state.remove(state.CLUSTER_RESTORE)
    log.info(
        "restored. Each other server joins again at its next boot; on one that is running, run "
        "`ebc-cluster reconcile` now"
    )


def _restore_keys(member: Member, header: file.Header) -> None:
    """Take the snapshot's keys if the cluster's are lost. Otherwise those are as new, or newer."""
    record = (records := Records(member)).read_pki()
    groups = shared.groups(member.profile)
    is_damaged = any(group.spec and shared.on_disk(member, group).problem for group in groups)
    is_foreign = records.is_another_cluster(header.pki)
    if is_foreign or (record is None and is_damaged):
        founder = phases.read(member).attempt or header.id
        others = {name: each for name, each in header.servers.items() if name != member.name}
        backup.store(member, backup.Backup(header.pki, founder, others), force=True)
    with exclusively():
        if (synced := SyncState.load()).is_removed(Records(member).read_pki()):
            synced.server_id = synced.name = ""  # It comes back as a new server.
            synced.save()
    reconcile(member, Request(force="pull" if is_foreign else None, needs_datastore=True))
    with exclusively():
        writer = disk.Writer(dry_run=False, marker=None)
        with suppress(Failure):  # An external CA cannot have changed, and signs nothing here.
            for path, text in control_plane.kubelet_files(
                clients.read_issuer(member, "ca")
            ).items():
                writer.write(path, text)
        writer.relabel()


def _supersede_others(member: Member, header: file.Header, token: str) -> None:
    """Note that the other servers' data is out of date, before it could make a second cluster."""
    with exclusively():
        record = (records := Records(member)).require_pki()
        listed = header.servers | servers.known(records, record)
        others = [name for name in listed if name != member.name]
        servers.retire(records, listed, others, is_superseded=True)
        for name in (*others, member.name):
            RestartLock(records, name).release()

        def revoke_join_token(record: Record | None) -> Record | None:
            if record:
                change = record.token_change = record.token_change or TokenChange()
                change.old_join_ids = sorted({*change.old_join_ids, join_tokens.token_id(token)})
                record.generation += 1
            return record

        if token != member.token:  # The snapshot brings back the join token that came from it.
            records.pki.update(revoke_join_token)


def _remove_other_nodes(member: Member) -> None:
    """Delete the Nodes of servers that etcd no longer has, or kubeadm would not let them join."""
    own_api, own_etcd = control_plane.local_endpoint(member), etcd.local_endpoint()
    if not (own_api and own_etcd):
        return
    api, members = Api.as_administrator(member, own_api), Etcd.at(member, own_etcd).members()
    for name in set(cluster_info.control_plane_nodes(api)) - {member.name}:
        if name not in (each.name for each in members):
            eviction.delete_node(api, name)
