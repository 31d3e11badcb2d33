"""`restart`: take the lock, run restart-command, wait until the node is ready, release the lock."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NamedTuple

from ebc_cluster import commands, guards
from ebc_cluster.guards import quorum
from ebc_cluster.host import existing, kubeadm, phases
from ebc_cluster.host.member import Member, load_active
from ebc_cluster.kubernetes import control_plane, running, static_pods, survey
from ebc_cluster.operations import plan
from ebc_cluster.reconcile import exclusively, report_in
from ebc_cluster.sync import lease, restart_lock, servers
from ebc_cluster.sync.record import SyncState
from ebc_cluster.sync.records import Records
from ebc_cluster.sync.restart_lock import RestartLock
from ebc_cluster.sync.servers import Servers
from ebc_core import state
from ebc_core.runtime import files, log, node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error

_WAIT_WHEN_DOWN = 2.0
_READY_PAUSE = 1.0


class Options(NamedTuple):
    now: bool = False  # Wait for no lock, and look at no other server.
    force: bool = False
    is_done: bool = False  # The operator has restarted the services.
    dry_run: bool = False
    command: tuple[str, ...] = ()  # In place of restart-command, such as an upgrade.


def stop_when_stdin_closes() -> None:
    def wait() -> None:
        while os.read(0, 1):
            pass
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()


def run(options: Options) -> None:
    if (member := load_active()) is None:
        return None
    member.read_only = options.dry_run
    if not (kubeadm.can_restart(member) or options.is_done or options.command):
        cause = "cluster.restart-command is not set"
        if member.settings.profile == "kubeadm":
            cause = f"kubeadm has not set this node up, and {cause}"
        raise Failure(
            f"{cause}; restart any services yourself, and then run `ebc-cluster restart --done`"
        )
    if options.command and shutil.which(options.command[0]) is None:  # It would stop the roll.
        raise Failure(f"{options.command[0]} is not installed, or not executable")
    if phases.is_at_work(member):
        raise Failure("an init or a join is running; restart once it has ended")
    options = options._replace(now=options.now or options.is_done)
    if options.dry_run:
        return _preview(member, options)
    address = member.last_address or ""
    defaults = {"EBC_REASON": "manual", "EBC_OLD_ADDRESS": address, "EBC_NEW_ADDRESS": address}
    os.environ.update(defaults | dict(os.environ))  # The watcher has set its own.
    with exclusively():
        running_until = SyncState.load().running_until
    has_expired = running_until is not None and running_until <= time.time()
    has_moved = "address" in os.environ["EBC_REASON"].split()
    with files.lock(node.path(state.CLUSTER_RESTARTING)):
        if not _has_peers(member):
            return _restart(member, options)
        return _restart_in_turn(member, options, has_moved, has_expired)


def _has_peers(member: Member) -> bool:
    is_shared = member.is_server and member.settings.datastore is not None
    return is_shared and existing.is_in_cluster(member)


def _open_records(member: Member, seconds: float) -> tuple[Records, Servers]:
    """Return the records and the servers. Fail if another machine has this server's name."""
    records = Records(member, seconds)
    listed = servers.known(records, records.require_pki())
    servers.refuse_taken_name(member, listed, SyncState.load())
    return records, listed


def _look_first(member: Member, listed: Servers, force: bool) -> None:
    guards.refuse(quorum.against_restart(survey.take(member, listed), member.name), force)


def _preview(member: Member, options: Options) -> None:
    if _has_peers(member) and not options.now:
        records, listed = _open_records(member, lease.call_timeout())
        roll = restart_lock.read(records)
        if (reason := roll.stuck_reason()) and member.name not in roll.failed:
            guards.refuse([reason], options.force)
        if not roll.holder:
            _look_first(member, listed, options.force)
        plan.step(member, "take the restart lock" + f", after {roll.holder}" * bool(roll.holder))
    if options.is_done or options.command:
        plan.step(member, "note the restart" if options.is_done else "run the command")
    else:
        has_command = kubeadm.own_command(member.settings.restart_command)
        plan.step(member, "run restart-command" if has_command else "restart kubelet and its pods")


def _restart_in_turn(member: Member, options: Options, has_moved: bool, has_expired: bool) -> None:
    """A server that is down cannot cost the cluster its quorum, so it may go without the lock."""
    is_down = options.now or has_moved or has_expired
    seconds = min(node.timeout(), _WAIT_WHEN_DOWN) if is_down else lease.call_timeout()
    timeout, lock = member.settings.bootstrap.claim_timeout, None
    listed = servers.remembered(SyncState.load())
    try:
        records, listed = _open_records(member, seconds)
        lock = RestartLock(records, member.name)
        if not options.now:
            lock.take(timeout, is_down or options.force)
    except Failure as failure:
        if not is_down:
            raise
        log.warn(f"{failure}; going on without the lock, since this server cannot wait")
        lock = None
    has_begun = False
    try:
        with lock.renewing(timeout) if lock else nullcontext():
            if not (options.now or has_moved):
                _look_first(member, listed, options.force)
            has_begun = True
            _restart(member, options)
    except (Failure, OSError, KeyboardInterrupt) as error:
        if lock and has_begun:
            reason = describe_error(error) if isinstance(error, Exception) else "it was interrupted"
            _release(lock, reason)
        elif lock:
            lock.give_back()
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


def _restart(member: Member, options: Options) -> None:
    with exclusively():  # A reconcile must not be half way through the files.
        before = SyncState.load()
    if command := options.command or kubeadm.own_command(member.settings.restart_command):
        if not options.is_done:
            commands.run(member, "restart", command)
    elif not options.is_done:
        static_pods.restart(member, os.environ["EBC_OLD_ADDRESS"], os.environ["EBC_NEW_ADDRESS"])
    if existing.is_in_cluster(member):
        wait_until_ready(member)
    if options.command:  # It need not have restarted all that has new certificates.
        return
    with suppress(Failure):  # `health` tells if this fails.
        running.move_etcd_member(member)
    with exclusively():
        synced = SyncState.load()
        if synced.running_until == before.running_until:
            synced.running_until = None
        synced.step_running = before.step_written
        synced.save()
    if before.step_running != before.step_written:
        report_in(member)


def wait_until_ready(member: Member) -> None:
    if member.settings.ready_command:
        _wait_for(member, "ready-command to succeed", lambda left: run_ready_command(member, left))
    elif endpoint := control_plane.local_endpoint(member):
        _wait_for(member, "the API server", lambda _: control_plane.require_ready(member, endpoint))


def run_ready_command(member: Member, seconds_left: float) -> None:
    seconds = min(max(seconds_left, _READY_PAUSE), member.settings.command_timeout)
    command = commands.filled(member, member.settings.ready_command or ())
    check = commands.Running("ready", command, seconds, is_quiet=True)
    try:
        while not check.has_succeeded(seconds):
            pass
    finally:
        check.stop()


def _wait_for(member: Member, what: str, check: Callable[[float], None]) -> None:
    """Call `check` with the seconds that are left, until it no longer raises or time is up."""
    log.info(f"waiting for {what}")
    deadline = Deadline(member.settings.ready_timeout)
    while True:
        try:
            return check(deadline.remaining())
        except Failure as failure:
            if not deadline.remaining():
                raise Failure(f"it was not ready after {deadline.seconds:g} s: {failure}") from None
        time.sleep(min(_READY_PAUSE, deadline.remaining()))
