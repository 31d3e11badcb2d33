"""`reconcile`: bring this node's CAs, keys and certificates up to date."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ebc_cluster.host import failures
from ebc_cluster.host.member import Member, refuse_if_left
from ebc_cluster.kubernetes import control_plane, kubelet
from ebc_cluster.kubernetes.worker import Worker
from ebc_cluster.pki import disk
from ebc_cluster.reconcile.request import Request, make_report
from ebc_cluster.reconcile.server import ServerRun
from ebc_cluster.storage import mounts
from ebc_cluster.sync import lease
from ebc_cluster.sync.record import SyncState
from ebc_cluster.sync.records import Records, Removed
from ebc_core import state
from ebc_core.runtime import files, log, node
from ebc_core.runtime.errors import Failure, describe_error

__all__ = ["Request", "exclusively", "reconcile", "report_in"]


def exclusively(dry_run: bool = False) -> AbstractContextManager[None]:
    """Held by whoever changes this node's PKI files or its sync.json."""
    return nullcontext() if dry_run else files.lock(node.path(state.CLUSTER_DIRECTORY))


def reconcile(member: Member, request: Request) -> dict[str, Any]:
    """Returns the report."""
    if not request.share_only:
        mounts.require(member.settings.state)
    member.read_only = request.dry_run
    with exclusively(request.dry_run):
        refuse_if_left()
        report = (_on_server if member.is_server else _on_worker)(member, request)
    if not (request.dry_run or request.share_only):
        failures.clear("reconcile")
    return report


def report_in(member: Member) -> None:
    """Tell the servers at once how far this node is, so that none waits for its next reconcile."""
    try:
        with exclusively():
            synced = SyncState.load()
            if member.is_server:
                (records := Records(member, lease.call_timeout())).require_pki()
                control_plane.register(member, records, synced)
                synced.save()
            else:
                Worker(member).acknowledge(synced)
    except (Failure, OSError) as error:
        log.warn(f"the next reconcile will tell the servers of this: {describe_error(error)}")


def _on_server(member: Member, request: Request) -> dict[str, Any]:
    try:
        return ServerRun(member, request).run()
    except Removed:
        from ebc_cluster.reconcile import rejoin  # A usual boot has no need of it.

        if request.dry_run or not rejoin.is_due():
            raise
    rejoin.step_aside(member)
    return ServerRun(member, request).run()


def _on_worker(member: Member, request: Request) -> dict[str, Any]:
    """An API that does not answer is no failure: kubelet must be able to start without it."""
    synced, writer = SyncState.load(), disk.Writer(request.dry_run, None)
    worker = None
    try:
        if state.exists(kubelet.KUBECONFIG):
            (worker := Worker(member)).follow(synced, writer, request.dry_run)
    except Failure as failure:
        log.warn(f"{failure}; this worker will look for new CAs again later")
    finally:
        writer.relabel()
    return make_report(request, writer, synced, bool(worker and worker.is_rekeying))
