"""`restart`: take the lock, run restart-command, wait until the node is ready, release the lock."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext

from ebc_cluster import commands
from ebc_cluster.host import existing, phases
from ebc_cluster.host.member import Member, load_active
from ebc_cluster.kubernetes import control_plane
from ebc_cluster.kubernetes.worker import Worker
from ebc_cluster.operations import plan
from ebc_cluster.reconcile import exclusively
from ebc_cluster.sync import lease, restart_lock, servers
from ebc_cluster.sync.record import SyncState
from ebc_cluster.sync.records import Records
from ebc_cluster.sync.restart_lock import RestartLock
from ebc_core import state
from ebc_core.runtime import files, log, node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error

_WAIT_WHEN_DOWN = 2.0
_READY_PAUSE = 1.0


def stop_when_stdin_closes() -> None:
    def wait() -> None:
        while os.read(0, 1):
            pass
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


def run(skips_lock: bool, dry_run: bool) -> None:
    if (member := load_active()) is None:
        return None
    member.read_only = dry_run
    if member.settings.restart_command is None:
        raise Failure("cluster.restart-command is not set")
    if phases.is_at_work(member):
        raise Failure("an init or a join is running; restart once it has ended")
    if dry_run:
        return _preview(member, skips_lock)
    address = member.last_address or ""
    defaults = {"EBC_REASON": "manual", "EBC_OLD_ADDRESS": address, "EBC_NEW_ADDRESS": address}
    os.environ.update(defaults | dict(os.environ))  # The watcher has set its own.
    with exclusively():
        running_until = SyncState.load().running_until
    has_expired = running_until is not None and running_until <= time.time()
    is_down = skips_lock or has_expired or "address" in os.environ["EBC_REASON"].split()
    with files.lock(node.path(state.CLUSTER_RESTARTING)):
        if not _has_peers(member):
            return _restart(member)
        return _restart_in_turn(member, is_down, skips_lock)


def _has_peers(member: Member) -> bool:
    is_shared = member.is_server and member.settings.datastore is not None
    return is_shared and existing.is_in_cluster(member)


def _preview(member: Member, skips_lock: bool) -> None:
    if _has_peers(member) and not skips_lock:
        records = Records(member, lease.call_timeout())
        records.refuse_another_cluster(records.read_pki())
        roll = restart_lock.read(records)
        if (reason := roll.stuck_reason()) and member.name not in roll.failed:
            raise Failure(reason)
        plan.step(member, "take the restart lock" + f", after {roll.holder}" * bool(roll.holder))
    plan.step(member, "run restart-command")


def _restart_in_turn(member: Member, is_down: bool, skips_lock: bool) -> None:
    """A server that is down cannot cost the cluster its quorum, so it may go without the lock."""
    seconds = min(node.timeout(), _WAIT_WHEN_DOWN) if is_down else lease.call_timeout()
    timeout, lock = member.settings.bootstrap.claim_timeout, None
    try:
        records = Records(member, seconds)
        records.refuse_another_cluster(records.read_pki())
        lock = RestartLock(records, member.name)
        if not skips_lock:
            lock.take(timeout, is_down)
    except Failure as failure:
        if not is_down:
            raise
        log.warn(f"{failure}; restarting without the lock, since this server cannot wait")
        lock = None
    try:
        with lock.renewing(timeout) if lock else nullcontext():
            _restart(member)
    except (Failure, OSError) as error:
        if lock:
            _release(lock, describe_error(error))
        raise
    if lock:
        _release(lock, None)


def _release(lock: RestartLock, failure: str | None) -> None:
    try:
        lock.release(failure)
    except Failure as error:
        if lock.has_failed_before and not failure:  # That does not lapse, as the lock does.
            raise Failure(f"this server is back, but the roll is still stopped: {error}") from None
        log.warn(f"the restart lock is not released, and will lapse: {error}")


def _restart(member: Member) -> None:
    with exclusively():  # A reconcile must not be half way through the files.
        before = SyncState.load()
    commands.run(member, "restart", member.settings.restart_command or ())
    if member.settings.ready_command and existing.is_in_cluster(member):
        _wait_for(member, "ready-command to succeed", lambda left: _run_ready_command(member, left))
    elif _has_peers(member) and (endpoint := control_plane.local_endpoint(member)):
        _wait_for(member, "the API server", lambda _: control_plane.require_ready(member, endpoint))
    with exclusively():
        synced = SyncState.load()
        if synced.running_until == before.running_until:
            synced.running_until = None
        has_moved = synced.step_running != before.step_written
        synced.step_running = before.step_written
        synced.save()
        if has_moved:
            _report_step(member, synced)


def _run_ready_command(member: Member, seconds_left: float) -> None:
    seconds = min(max(seconds_left, _READY_PAUSE), member.settings.command_timeout)
    command = commands.filled(member, member.settings.ready_command or ())
    running = commands.Running("ready", command, seconds, is_quiet=True)
    try:
        while not running.has_succeeded(seconds):
            pass
    finally:
        running.stop()


def _wait_for(member: Member, what: str, check: Callable[[float], None]) -> None:
    """`check` is given the seconds that are left, and raises while the node is not ready."""
    log.info(f"waiting for {what}")
    deadline = Deadline(member.settings.ready_timeout)
    while True:
        try:
            return check(deadline.remaining())
        except Failure as failure:
            if not deadline.remaining():
                raise Failure(f"it was not ready after {deadline.seconds:g} s: {failure}") from None
        time.sleep(min(_READY_PAUSE, deadline.remaining()))


def _report_step(member: Member, synced: SyncState) -> None:
    """Now, so that the next stage of a rekey need not wait for this node's next reconcile."""
    try:
        if member.is_server:
            (records := Records(member, lease.call_timeout())).require_pki()
            servers.register(member, records, synced)
        else:
            Worker(member).acknowledge(synced)
    except Failure as failure:
        log.warn(f"the next reconcile will report this restart: {failure}")
