"""After an error that no retry can mend: record it, clean up, and reboot into a first boot."""

import time
from typing import NoReturn

from ebc_cluster import commands
from ebc_cluster.host import existing, phases
from ebc_cluster.host.member import Member
from ebc_cluster.host.phases import FailureRecord, History, Mark
from ebc_core import state
from ebc_core.runtime import log, mounts, node, report, systemd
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
    """Under --root, only the mounts inside the root are the node's."""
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


def clean_up(member: Member) -> None:
    """Run cleanup-command. If it fails, that is only a warning: a wipe or a retry goes ahead."""
    if command := member.settings.bootstrap.cleanup_command:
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
    if must_clean or not obstacle_to_wiping(member, mark):
        clean_up(member)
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
