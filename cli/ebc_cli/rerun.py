"""`rerun`: the steps of a first boot once more, without the reboot."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from ebc_cli import units
from ebc_core import state
from ebc_core.runtime import child, log
from ebc_core.runtime.errors import BadUsage, Failure
from ebc_core.state import command_records, consumers, in_force
from ebc_core.state.phases import COMMANDS, PHASES
from ebc_core.state.progress import progress
from ebc_orchestrator import again
from ebc_orchestrator.discover import Choice


def rerun(choice: Choice) -> None:
    """Do the work in a session of its own, since the new network may end the one that we are in."""
    if code := child.wait(child.fork(partial(_rerun, choice))):
        raise SystemExit(max(code, 1))


def _rerun(choice: Choice) -> None:
    has_units, gather = again.has_units(), partial(again.gather, choice)
    if consumers.is_installed("apply"):
        _gather_and_apply(choice, gather, has_units)
        return
    gather()
    now = progress()
    if consumers.needed_phases(now.settings or {}, now.delivery.sent_to_api):
        raise Failure("the settings have been gathered, but ebc-apply is not installed")
    if has_units:
        units.finish_the_boot(had_failed=True)


def _gather_and_apply(choice: Choice, gather: Callable[[], None], has_units: bool) -> None:
    from ebc_apply import summary  # An image may go without that package.
    from ebc_apply.boot import Boot
    from ebc_apply.job import Interrupted

    steps = Boot(choice)
    with state.turn(), log.without_repeats():
        _refuse_beside_commands()
        had_failed = not state.exists(state.APPLIED)
        try:
            gather()
            steps.apply_what_is_due(units.prepare_cluster if has_units else lambda: None)
        except BadUsage:
            raise
        except Interrupted as interruption:
            interruption.conclude()
            return
        except (Failure, OSError):
            if state.exists(state.APPLIED):
                log.info("the settings that were applied before stay in force")
            elif state.exists(state.ACCESS) or in_force.is_being_replaced():
                steps.give_safe_mode()
            raise
    if has_units:
        units.finish_the_boot(had_failed)
        if COMMANDS.is_due():
            log.info("the commands run in the background; `early-boot-config status --wait` waits")
    elif not steps.run_commands():
        raise SystemExit(1)
    with suppress(OSError):
        summary.show()  # Whoever has lost their login should learn it while still logged in.


def _refuse_beside_commands() -> None:
    for phase in PHASES:
        if phase.runs_commands and command_records.is_running(phase):
            raise Failure(
                f"the {phase.name} phase is still running, so nothing was changed; "
                "run this when it has ended, and not from one of its commands"
            )
