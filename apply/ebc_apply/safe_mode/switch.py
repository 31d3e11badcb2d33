"""Entering and leaving safe mode."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import msgspec

from ebc_apply.job import Action, Job
from ebc_apply.network import first
from ebc_apply.safe_mode import granting, notices, revoking, saved
from ebc_apply.sections import host_keys
from ebc_apply.tree import history
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import files, log, node, tools
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.settings import Settings
from ebc_core.settings.tree import lookup
from ebc_core.state import command_records, safe_mode
from ebc_core.state.phases import NETWORK
from ebc_core.state.safe_mode import Record, SavedAccess

_SECONDS_FOR_FACTS = 60  # Logins wait for this.


def enter() -> list[Action]:
    """Give the saved access, unless the settings have been applied or safe mode is off."""
    if state.exists(state.APPLIED) or command_records.is_reboot_pending():
        log.debug("safe mode is not needed")
        return []
    if not (access := _saved_access()):
        log.debug("safe mode is off")
        return []
    record = _record(_reason())
    with _lock(), _going_on_without("its record"):
        state.request_first_boot()
        state.write_record(state.SAFE_MODE, msgspec.to_builtins(record))
    actions = _withdraw_network(access)
    if actions and access.missing:  # The network of the user data may be why they failed.
        _gather_access()
        access = state.read_struct(state.ACCESS, SavedAccess) or access
        actions += _withdraw_network(access)
    with _lock(), _going_on_without("the accounts"):
        actions += granting.grant(saved.usable(list(access.layers.values())), record)
    with _lock(), _going_on_without("noting its host keys"):
        host_keys.claim_those_to_come()
    with _going_on_without("its notices"):
        notices.post(record.reason)
    log.warn(notices.text(record.reason).removeprefix("early-boot-config: "))
    return actions


def leave_through(apply_files: Callable[[], list[Action]], settings: Settings) -> list[Action]:
    actions = revoking.around(apply_files, settings, _record(""))
    notices.take_down()
    files.remove(node.path(state.SAFE_MODE, follow=False))
    log.info("safe mode has ended")
    return actions


def plan_leaving(plan_files: Callable[[], list[Action]], job: Job) -> list[Action]:
    """What `leave_through` would change."""
    actions, tree = revoking.around(plan_files, job.settings, _record("")), Tree()
    for path in (safe_mode.ISSUE, safe_mode.MOTD):
        if tree.get(path := tree.resolve(path)):
            tree.put(path, None)
    history.note(job, tree.changes())
    return actions


def _saved_access() -> SavedAccess | None:
    """The gather may have been killed, or have never started because of a disc."""
    with suppress(Failure):  # Damaged records are no reason to give up.
        if access := state.read_struct(state.ACCESS, SavedAccess):
            return access
        if lookup(state.read_record(state.RUN_REPORT), "outcome") in ("ok", "failed"):
            return None
    _gather_access()
    return state.read_struct(state.ACCESS, SavedAccess)


def _withdraw_network(access: SavedAccess) -> list[Action]:
    """Only the image's and the platform's network stays."""
    layers = list(access.layers.values())
    if any(map(NETWORK.must_run, layers)):
        with _lock(), _going_on_without("its network"):
            return first.apply_what_works(layers)[0]
    return []


def _lock() -> AbstractContextManager[None]:
    return files.lock(node.path(state.DIRECTORY))


def _record(reason: str) -> Record:
    try:
        record = safe_mode.read_record() or Record(reason)
    except Failure as failure:
        log.warn(f"what safe mode gave earlier is not known, and will stay: {failure}")
        record = Record(reason)
    return msgspec.structs.replace(record, reason=reason)


def _reason() -> str:
    step = "files phase" if state.exists(state.RUN_REPORT) else "gather"
    return safe_mode.failed_step() or f"{step}: it did not start; see `systemctl --failed`"


def _gather_access() -> None:
    budget = min(_SECONDS_FOR_FACTS, node.timeout())
    with _going_on_without("gathering again"):
        tools.run("early-boot-config", "--access-only", f"--timeout={budget:g}")


@contextmanager
def _going_on_without(what: str) -> Iterator[None]:
    try:
        yield
    except (Failure, OSError) as error:
        log.warn(f"safe mode goes without {what}: {describe_error(error)}")
