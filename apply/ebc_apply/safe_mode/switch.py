"""Entering and leaving safe mode."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ebc_apply.accounts.access import logins
from ebc_apply.job import Action, Job
from ebc_apply.network import first
from ebc_apply.safe_mode import granting, image_keys, notices, revoking, saved
from ebc_apply.sections import host_keys
from ebc_apply.tree import history
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import command_records, given
from ebc_core.state.phases import FILES, NETWORK
from ebc_core.state.progress import Step, progress
from ebc_core.state.safe_mode import SavedAccess
from ebc_orchestrator.access import gather_alone
from ebc_orchestrator.discover import Choice

_SECONDS_FOR_FACTS = 60  # Logins wait for this.


def enter(choice: Choice) -> list[Action]:
    """Give the saved access, unless the settings have been applied or safe mode is off."""
    with state.turn(), state.in_memory_if_unwritable():
        now = progress()
        if now.is_applied or command_records.is_reboot_pending():
            log.debug("safe mode is not needed")
            return []
        if not (access := _saved_access(now.gather, choice)):
            log.debug("safe mode is off")
            return image_keys.remove(now.gather, choice)
        step = now.obstacle() or now.next_step() or Step(FILES.name, "due")
        with _going_on_without("its record"):
            with suppress(OSError):  # The folder may be read-only.
                state.request_first_boot()
            with given.changing():  # This saves what an earlier release noted in the next file.
                pass
            state.write_record(state.SAFE_MODE, {"reason": f"{step.title}: {step.reason}"})
        actions, missing = [], access.missing
        if missing:  # The network of the user data may be why they failed.
            actions += _set_network(saved.layers(access, with_user_data=False))
            access = (actions and _gathered_again(choice)) or access
        actions += _set_network(saved.layers(access, with_user_data=access.missing == missing))
        with _going_on_without("the accounts"):
            actions += give_logins(access)
        with _going_on_without("noting its host keys"):
            host_keys.claim_those_to_come()
        with _going_on_without("its notices"):
            notices.post(step.title)
    log.warn(notices.text(step.title).removeprefix("early-boot-config: "))
    return actions


def give_logins(access: SavedAccess) -> list[Action]:
    """Give the saved logins. If no key then opens the machine, the user data's wishes yield."""
    actions = granting.grant(saved.usable(layers := saved.layers(access)))
    own = saved.layers(access, with_user_data=False)
    if own != layers and not any(login.ssh_keys for login in logins(Tree())):
        # They still decide on the host keys, which cannot be brought back.
        wish = lookup(merge(layers), "provision", "ssh", "delete-host-keys")
        actions += granting.grant(
            saved.usable([*own, {"provision": {"ssh": {"delete-host-keys": wish}}}])
        )
    return actions


def leave_through(apply_files: Callable[[], list[Action]], job: Job) -> list[Action]:
    """Run the files phase, and end safe mode if it succeeds. A plan only foresees that."""
    try:
        gifts = given.read().by_safe_mode
    except Failure as failure:
        log.warn(f"what safe mode gave is not known, and will stay: {failure}")
        gifts = []
    actions = revoking.around(apply_files, job.settings, gifts)
    if job.dry_run:
        tree = Tree()
        for path in filter(tree.get, map(tree.resolve, notices.PATHS)):
            tree.put(path, None)
        history.note(job, tree.changes())
        return actions
    notices.take_down()
    with given.changing() as record:
        record.by_safe_mode = []
    state.remove(state.SAFE_MODE)
    log.info("safe mode has ended")
    return actions


def _saved_access(gather: Step, choice: Choice) -> SavedAccess | None:
    """Return the access that the gather saved. If it did not get that far, gather it now."""
    with suppress(Failure):  # A damaged record is no reason to give up.
        state.read_settings()  # The record's passwords and files are in there.
        access = state.read_struct(state.ACCESS, SavedAccess)
        if access or (gather.outcome == "ok" and state.exists(state.GATHERED)):
            return access
    return _gathered_again(choice)


def _gathered_again(choice: Choice) -> SavedAccess | None:
    with _going_on_without("gathering again"):
        gather_alone(choice, min(_SECONDS_FOR_FACTS, node.timeout()))
    return state.read_struct(state.ACCESS, SavedAccess)


def _set_network(layers: list[Table]) -> list[Action]:
    """Apply the network of these layers. User data's is passed over if it cannot be applied."""
    if any(map(NETWORK.must_run, layers)):
        with _going_on_without("its network"):
            return first.apply_what_works(layers)
    return []


@contextmanager
def _going_on_without(what: str) -> Iterator[None]:
    try:
        yield
    except (Failure, OSError) as error:
        log.warn(f"safe mode goes without {what}: {describe_error(error)}")
