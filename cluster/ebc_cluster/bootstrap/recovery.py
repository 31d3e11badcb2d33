"""After an error that no retry can mend: record it, clean up, and reboot into a first boot."""

import time
from contextlib import suppress
from typing import NoReturn

from ebc_cluster import commands, eviction, guards
from ebc_cluster.guards import quorum
from ebc_cluster.host import existing, kubeadm, phases
from ebc_cluster.host.member import Member
from ebc_cluster.host.phases import FailureRecord, History, Mark
from ebc_cluster.kubernetes import control_plane, etcd, survey
from ebc_cluster.sync import servers
from ebc_cluster.sync.record import SyncState
from ebc_core import state
from ebc_core.runtime import log, mounts, node, report, systemd
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.state import command_records
from ebc_core.state.phases import EARLY

MOST_WIPES = 3
_FAILURES_KEPT = 10
_HOW_TO_GO_ON = "mend the cause, then run `ebc-cluster bootstrap --retry`"


def _boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def interruption(mark: Mark) -> str:
    return f"the {mark.phase} was interrupted, by a power cut or a kill"


def obstacle_to_wiping(member: Member, mark: Mark) -> str | None:
    return lasting_obstacle(member, mark) or next(quorum.against_erasing(member, mark), None)


def may_resume(member: Member, mark: Mark) -> bool:
    """Tell whether a failed join may go on: it was spared a wipe only for its etcd member."""
    has_failed = mark.phase in ("join", phases.FAILED)
    is_kept = has_failed and any(quorum.against_erasing(member, mark))
    return is_kept and not lasting_obstacle(member, mark)


def lasting_obstacle(member: Member, mark: Mark) -> str | None:
    """Return why this node must not be wiped, however long it waits, or None."""
    history = History.load()
    if not member.settings.wipes:
        return 'on-failure is "stay"'
    if finding := existing.foreign(member):
        return finding
    if not mark.attempt or mark.attempt != history.attempt:
        return "this node has no record of the attempt that failed"
    if len(history.wiped) >= MOST_WIPES and mark.attempt not in history.wiped:
        return f"it has been wiped {MOST_WIPES} times in a row"
    # A state that forgets its mark is never wiped, so the reboots need a count of their own.
    if len(history.rebooted) >= MOST_WIPES and mark.attempt not in history.rebooted:
        return (
            f"it has rebooted {MOST_WIPES} times in a row, and cluster.state.path has not kept "
            "its content across a reboot, as happens on a tmpfs"
        )
    return None


def _obstacle_to_rebooting(history: History) -> str | None:
    if history.failures and history.failures[-1].boot != _boot_id():
        return "a reboot has not wiped it; is ebc-cluster-prepare.service enabled?"
    if (kind := _file_system_of(state.CLUSTER_DIRECTORY)) in ("tmpfs", "ramfs"):
        return f"{state.CLUSTER_DIRECTORY} is on a {kind}, so reboots cannot be counted"
    return None


def _file_system_of(name: str) -> str | None:
    """Return the type of the file system that holds a path. Only mounts inside the root count."""
    inside, place = node.root().rstrip("/") + "/", f"{node.path(name)}/"
    holders = {
        mount.point: mount.file_system  # Of several mounts on one point, the last counts.
        for mount in mounts.table()
        if mount.point.startswith(inside) and place.startswith(mount.point.rstrip("/") + "/")
    }
    return holders[max(holders, key=len)] if holders else None


def withdraw_markers(member: Member) -> None:
    """Remove the first-boot markers, so that a power cut from now on leads to a first boot."""
    if member.settings.wipes:
        earlier, markers = History.load().withdrawn, (state.GATHERED, state.APPLIED)
        History.update(withdrawn=[m for m in markers if m in earlier or state.exists(m)])
        state.request_first_boot()


def restore_markers() -> None:
    """Put back the first-boot markers that any attempt removed, so that no first boot repeats."""
    for marker in History.load().withdrawn:
        state.mark(marker)


def _leave_etcd(member: Member) -> None:
    """Take a failed join's member out of etcd. Raises if its data must stay.

    After a boot the member needs a while to start, and the cluster may have no quorum until then.
    """
    deadline = Deadline(min(member.settings.ready_timeout, node.timeout()))
    listed = servers.remembered(SyncState.load())
    if not any(quorum.against_erasing(member, phases.read(member))):
        found = survey.take(member, listed)
        if found.seats[member.name].member and found.has_quorum:
            with suppress(Failure):  # It has never started, and would only block the next try.
                eviction.evict(member, listed, member.name, found)
        return
    log.info("taking this server's member out of etcd, before its data is erased")
    while True:
        found = survey.take(member, listed)
        try:
            for objection in quorum.against_eviction(found, member.name):
                raise Failure(objection)
            can_be_asked = control_plane.is_kubeadm(member) and etcd.local_endpoint()
            if found.knows_etcd or not can_be_asked:
                if eviction.evict(member, listed, member.name, found):
                    return
                deadline.cancel()
            raise Failure("no member of etcd answers")
        except Failure as failure:
            if not deadline.remaining():
                kept = etcd.data_on_disk(member)
                raise Failure(f"{kept} is kept, since the cluster may need it: {failure}") from None
        time.sleep(deadline.cap(1))


def clean_up(member: Member, force: bool = False) -> None:
    """Run cleanup-command, once etcd does not count on this server. Raises while it may.

    If the command fails, that is only a warning: a wipe or a retry goes ahead.
    """
    is_join = phases.read(member).phase != "init" and History.load().may_be_member
    if member.is_server and is_join:
        with guards.unless_forced(force):
            _leave_etcd(member)
        History.update(may_be_member=False)
    if command := kubeadm.cleanup_command(member):
        try:
            commands.run(member, "cleanup", command)
        except (Failure, OSError) as error:
            log.warn(describe_error(error))


def mark_failed(member: Member, mark: Mark, reason: str, must_clean: bool = False) -> None:
    log.error(reason)
    history = History.load()
    failure = FailureRecord(report.timestamp(), reason, _boot_id())
    history.failures, history.waiting = [*history.failures, failure][-_FAILURES_KEPT:], None
    history.save()
    if must_clean or not lasting_obstacle(member, mark):
        try:
            clean_up(member)
        except Failure as kept:
            log.warn(str(kept))
    phases.write(member, Mark(phases.FAILED, mark.attempt))
    existing.note_if_clean(member)


def reboot_or_stay(member: Member) -> NoReturn:
    """Reboot a failed node so that it is wiped, or say why it stays as it is."""
    history, mark = History.load(), phases.read(member)
    failures, steps = history.failures, member.settings.bootstrap
    story = f"bootstrap has failed ({failures[-1].reason})" if failures else "bootstrap has failed"
    if obstacle := obstacle_to_wiping(member, mark) or _obstacle_to_rebooting(history):
        raise Failure(f"{story}, and the node stays as it is, since {obstacle}; {_HOW_TO_GO_ON}")
    state.request_first_boot()
    command_records.forget(EARLY)  # At the next boot, they come before the wipe.
    command = steps.reboot_command or (list(systemd.REBOOT_COMMAND) if node.is_live() else None)
    if command is None:
        raise Failure(f"{story}; `prepare` will wipe the state. Under --root there is no reboot")
    History.update(rebooted=list(dict.fromkeys([*history.rebooted, mark.attempt])))
    log.warn(f"rebooting in {steps.reboot_delay:g} s, to wipe the state and start again")
    time.sleep(steps.reboot_delay)
    commands.run(member, "reboot", command)
    raise Failure(f"{story}; the node is rebooting")
