"""Going back to the earlier settings, when new ones fail on a machine that was in order."""

from contextlib import suppress

from msgspec.structs import replace

from ebc_apply.files import gifts, phase, steering, taking_back, undo
from ebc_apply.job import Action, Job
from ebc_apply.network import first
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.parsing import parse
from ebc_core.schema.settings import Settings
from ebc_core.settings.tree import Table
from ebc_core.state import given, in_force, instance
from ebc_core.state.delivered import Delivery
from ebc_core.state.phases import BEFORE_LOGINS, FILES, NETWORK
from ebc_core.state.progress import Step, progress


def restore(for_good: bool) -> list[Action] | None:
    """Put the earlier network and logins back. Return None if that has failed too.

    With `for_good` the new settings are dropped. Otherwise they stay, for another `ebc-apply`.
    """
    with state.turn(), state.in_memory_if_unwritable():
        if for_good:
            _record_failure()
        try:
            state.remove(state.GATHERED)  # After a kill from here on, the next boot starts over.
            actions = undo.put_back(Job(Settings(), state.SETTINGS, dry_run=False))
            actions += [*_restore_network(), *_restore_files()]
            if for_good:
                in_force.go_back()
        except (Failure, OSError) as error:
            log.error(f"the earlier settings cannot be restored: {describe_error(error)}")
            return None
    log.info("the network and the logins of the earlier settings stay in force")
    return actions


def _record_failure() -> None:
    now = progress()
    steps = list(filter(None, map(now.phase, BEFORE_LOGINS)))
    failed = (each for each in (now.gather, *steps) if each.outcome in ("failed", "unfinished"))
    step = next(failed, Step(FILES.name, "due"))
    outcomes = {each.name: "applied" if each.outcome == "ok" else "not applied" for each in steps}
    if (step.report and step.report.steps) or step.name == "disks":
        outcomes[step.name] = "partly applied"
    if outcomes.get(NETWORK.name) == "applied":
        outcomes[NETWORK.name] = "undone"
    if state.exists(in_force.FILES_BEGUN):
        outcomes[FILES.name] = "partly applied, and the logins undone"
    with suppress(OSError):  # On a full disk, the empty file still tells `status` of the failure.
        state.mark(state.ROLLED_BACK)
    record: Table = {"step": step.title, "reason": step.reason, "phases": outcomes}
    with suppress(Failure):
        earlier = state.read_record(in_force.name_of(state.INSTANCE)) or {}
        record["is_of_an_edit"] = earlier.get("generation", 0) != instance.generation()
    state.write_record(state.ROLLED_BACK, record)


def _restore_network() -> list[Action]:
    earlier = state.read_struct(in_force.name_of(state.DELIVERY), Delivery)
    layers = earlier.tables() if earlier else []
    if not any(map(NETWORK.must_run, layers or [{}])):
        return []
    return first.apply_what_works(layers)


def _restore_files() -> list[Action]:
    """Apply the earlier files phase again, if the new one has changed anything.

    Downloads are left out, since the way in must not depend on a server.
    """
    if not state.exists(in_force.FILES_BEGUN):
        return []
    earlier = parse(in_force.kept_settings())
    provision = steering.without(earlier.provision, steering.downloaded(earlier.provision))
    with given.changing() as record:
        record.unlisted.append(state.read_settings() or {})
    taking_back.undo_passwords()
    local = replace(earlier, provision=provision)
    actions = phase.apply(Job(local, state.SETTINGS, dry_run=False))
    return actions + gifts.note(Job(earlier, state.SETTINGS, dry_run=False))
