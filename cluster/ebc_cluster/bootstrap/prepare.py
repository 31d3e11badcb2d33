"""`prepare`: claim and mount the state, and wipe it after a bootstrap that failed."""

import os

from ebc_cluster import commands, guards
from ebc_cluster.bootstrap import after_commands, recovery
from ebc_cluster.guards import quorum
from ebc_cluster.host import existing, failures, phases
from ebc_cluster.host.member import Member
from ebc_cluster.host.phases import History, Mark
from ebc_cluster.storage import device, mounts
from ebc_cluster.sync.record import SyncState
from ebc_core import state
from ebc_core.runtime import erase, files, log
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.mounts import at_or_below
from ebc_core.sections.cluster import State

_NOT_DATA = (phases.MARK_NAME, files.temporary_name(phases.MARK_NAME), "lost+found")


def prepare(member: Member, force: bool) -> None:
    if member.settings.state is None:
        log.info("nothing to do: no cluster.state is declared")
        return
    if phases.is_at_work(member):
        log.info("nothing to do: bootstrap is at work on the state")
        return
    with phases.state_lock():
        commands.wait_for_abandoned()
        mount(member)
        mark = phases.read(member)
        if mark.phase not in (*phases.AT_WORK, phases.FAILED):
            return
        if force:
            guards.refuse(quorum.against_erasing(member, mark), force)
            History.update(may_be_member=False)
        if obstacle := recovery.obstacle_to_wiping(member, mark):
            log.warn(f"bootstrap has failed, but the state is kept: {obstacle}")
            return
        if mark.phase != phases.FAILED:
            recovery.mark_failed(member, mark, recovery.interruption(mark))
        _wipe(member, member.settings.state, mark)
        mounts.bind(member.settings.state)
        existing.note_if_clean(member)


def mount(member: Member) -> None:
    """Mount the device and the binds, and claim the state folder if it is empty."""
    declared = member.settings.state
    assert declared
    mounts.require_provisioned(declared.path)
    if declared.device:
        device.mount(declared.device, declared.path)
    files.make_directory(place := mounts.real(declared.path))
    if not os.path.lexists(os.path.join(place, phases.MARK_NAME)):
        if set(os.listdir(place)).difference(_NOT_DATA):
            raise Failure(
                f"{declared.path} holds data that we did not put there, so it was not touched; "
                "give cluster.state an empty directory"
            )
        phases.write(member, phases.NEW)
        log.info(f"claimed {declared.path}")
    phases.read(member)  # An unreadable mark stops everything here.
    mounts.bind(declared)


def _wipe(member: Member, declared: State, mark: Mark) -> None:
    """The mark changes last, so a wipe that is cut short is done again."""
    place = mounts.real(declared.path)
    if inside := [point for point in at_or_below(place) if point != place]:
        raise Failure(f"{inside[0]} is another mount, so the state was not wiped; unmount it")
    mounts.unbind(declared)
    history = History.load()
    history.wiped = list(dict.fromkeys([*history.wiped, mark.attempt]))
    history.save()
    state.remove(state.APPLIED)
    after_commands.run_them_again()
    synced = SyncState.load()  # All but its identity describes files that are about to go.
    SyncState(name=synced.name, server_id=synced.server_id, predecessors=synced.predecessors).save()
    with files.opened_directory(place) as directory:
        erase.empty(directory, ".", keep=_NOT_DATA)
    files.sync_directory(place)
    failures.clear("bootstrap")
    phases.write(member, phases.NEW)
    log.warn(f"wiped {declared.path} (wipe {len(history.wiped)} of {recovery.MOST_WIPES})")
