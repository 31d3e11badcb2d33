"""An init or a join comes after the user's commands, which may install what it needs.

No unit is ordered after the commands, so this waits on their record.
"""

import time

from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure
from ebc_core.state import command_records
from ebc_core.state.phases import COMMANDS, EARLY, Phase
from ebc_core.state.progress import progress

_POLL = 0.5


def wait() -> None:
    """Return once every command has succeeded, and no reboot is to come."""
    settings = state.read_settings() or {}
    if command_records.is_inside_a_command():
        return  # The commands are waiting for us.
    _refuse_after_a_failure(EARLY)
    if COMMANDS.has_work(settings):
        if node.is_live() and _are_still_to_end():
            log.info("waiting for the commands phase to finish")
            while _are_still_to_end():
                _refuse_before_a_reboot()
                time.sleep(_POLL)
        _refuse_before_a_reboot()
        _refuse_after_a_failure(COMMANDS)


def _are_still_to_end() -> bool:
    step = progress().phase(COMMANDS)
    return step is not None and step.outcome in ("due", "unfinished")


def _refuse_after_a_failure(phase: Phase) -> None:
    step = progress().phase(phase)
    if step and (step.outcome in ("failed", "unfinished") or step.has_passed_over_a_failure()):
        raise Failure(
            f"bootstrap does not begin, since the {phase.name} phase has not succeeded; see "
            "`early-boot-config status`, mend the cause and run `ebc-cluster bootstrap`"
        )


def _refuse_before_a_reboot() -> None:
    if command_records.is_reboot_pending():
        raise Failure("bootstrap does not begin with a reboot pending; it will after the reboot")


def run_them_again() -> None:
    """Make the commands due again, since what they made may be in the state that is being wiped."""
    command_records.forget(COMMANDS)
    state.remove(COMMANDS.report)
    if COMMANDS.has_work(state.read_settings() or {}):
        state.mark(COMMANDS.due_marker)
