"""`etcd snapshot`: Kubernetes's etcd and the cluster's keys in one file, under the token."""

import os
import sys

from ebc_cluster.host import failures, snapshot_folder
from ebc_cluster.host.member import Member, refuse_if_left
from ebc_cluster.kubernetes import etcd
from ebc_cluster.kubernetes.etcd import Etcd
from ebc_cluster.operations import plan
from ebc_cluster.pki import shared
from ebc_cluster.reconcile.server import files_on_disk
from ebc_cluster.snapshots import data, file
from ebc_cluster.sync import lease, servers
from ebc_cluster.sync.merge import merge
from ebc_cluster.sync.record import Record, SyncState
from ebc_cluster.sync.records import Records
from ebc_core import state
from ebc_core.runtime import files, log, node, report
from ebc_core.runtime.errors import BadUsage, Failure


def run(path: str | None) -> None:
    member = plan.load(dry_run=True)
    refuse_if_left()
    with files.lock(node.path(f"{state.CLUSTER_RUNNING}/snapshot")):
        if path is None:
            _take_and_prune(member)
        else:
            _take(member, path, needs_quorum=False)
    if data.restore_command() is None:
        log.warn("a restore needs etcdutl, which is not installed here")


def _take_and_prune(member: Member) -> None:
    """Take a snapshot into the folder of `cluster.snapshots`, and remove the oldest ones.

    This needs a quorum, so that stale data cannot push the good snapshots out.
    """
    if (settings := member.settings.snapshots) is None:
        raise BadUsage("name a file, or set cluster.snapshots.path")
    with failures.noting("snapshot"):
        files.make_directory(node.path(settings.path), 0o700)
        _take(member, path := snapshot_folder.new_path(member, settings), needs_quorum=True)
        snapshot_folder.prune(member, settings, path)


def _take(member: Member, path: str, needs_quorum: bool) -> None:
    _check_target(path)
    if (endpoint := etcd.local_endpoint()) is None:
        raise Failure(f"this server runs no member of Kubernetes's etcd: it has no {etcd.MANIFEST}")
    client = Etcd.at(member, endpoint)
    version = client.version()
    try:
        client.require_quorum()
    except Failure as failure:
        if needs_quorum:
            raise Failure(f"etcd has no quorum, so no snapshot was taken: {failure}") from None
        log.warn("etcd has no quorum, so the snapshot may lack the last writes")
    facts = os.urandom(16).hex(), report.timestamp(), member.name, version
    header = file.Header(*facts, *_records(member), key=os.urandom(32))
    content = file.encode(header, member.token, client.snapshot())
    if path == "-":
        sys.stdout.buffer.writelines(content)
        sys.stdout.buffer.flush()
    else:
        files.write(os.path.realpath(path), content)
        log.info(f"wrote {path}; only the cluster's present token opens it")


def _check_target(path: str) -> None:
    if path == "-":
        if sys.stdout is None or sys.stdout.isatty():
            raise BadUsage("- writes the snapshot to stdout; redirect that to a file or a pipe")
    elif os.path.exists(path) and not os.path.isfile(path):
        raise Failure(f"{path} is not a regular file; give - to write to stdout")


def _records(member: Member) -> tuple[Record, servers.Servers]:
    """Return the keys and the servers: the datastore's or, while that is away, this server's."""
    synced = SyncState.load()
    try:
        record = (records := Records(member, lease.call_timeout())).require_pki()
        listed = servers.known(records, record)
    except Failure as failure:
        groups = shared.groups(member.profile)
        if any(group.spec and shared.on_disk(member, group).problem for group in groups):
            raise
        on_disk = {group.name: files_on_disk(member, group) for group in groups}
        record = merge(groups, on_disk, None, synced, "", None, None, True).record
        log.warn(f"{failure}; the snapshot gets this server's own keys")
        listed = servers.remembered(synced)
    if record.token_change:
        record.token_change.old_token = ""
    return record, listed
