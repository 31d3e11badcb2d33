"""`status --wait`: until the first boot has ended, in success or in failure.

The records say how far the boot has come. The locks and systemd say whether it is still moving, so
that neither a failure from the boot before nor a unit that will never start misleads the wait.
"""

import time
from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import log, systemd
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.state import command_records
from ebc_core.state.phases import PHASES
from ebc_core.state.progress import are_units_busy
from ebc_core.state.public import visible_progress

_POLL = 0.25
_LONGEST_GAP = 5.0  # Seconds between two steps that are run by hand or by a script.


def refuse_inside_a_command() -> None:
    for phase in PHASES:
        if command_records.is_inside(phase):
            raise Failure(
                f"a command cannot wait for the first boot, since the {phase.name} phase is "
                "waiting for that command; leave out --wait"
            )


def wait(limit: float | None) -> str | None:
    """Wait for the end of the boot. If `limit` seconds pass first, return what had not ended."""
    refuse_inside_a_command()
    deadline = None if limit is None else Deadline(limit)
    announced, last_movement = None, time.monotonic()
    while True:
        is_busy, now = are_units_busy(), visible_progress()
        step, is_locked = now.next_step(), now.is_locked()
        if is_busy is False and now.checks.needs_cluster:
            with suppress(Failure):  # The boot does not wait for an init or a join, nor do we.
                is_busy = systemd.is_busy("ebc-cluster-reconcile.service")
        if not (is_busy or is_locked) and (step is None or step.outcome == "failed"):
            return None
        is_rebooting = state.exists(state.REBOOT_PENDING)
        name = "the reboot" if is_rebooting else f"the {step.title if step else 'boot'}"
        is_due = step is not None and step.outcome == "due"
        # Without systemd, there is no telling whether a step is going to be started.
        if is_busy or is_rebooting or is_locked or (is_busy is None and is_due):
            last_movement = time.monotonic()
        elif time.monotonic() - last_movement > (_LONGEST_GAP if is_due else 2 * _POLL):
            log.warn(f"nothing is running {name}, so the wait ends")
            return None
        if deadline and not deadline.remaining():
            return name
        if name != announced:
            log.info(f"waiting for {name}")
            announced = name
        time.sleep(_POLL)
