"""Rebooting or shutting down. Each is a step with a record, so none can become a loop."""

import signal
from collections.abc import Iterator
from functools import partial

from ebc_apply.job import Action, Job
from ebc_apply.steps import process, runner
from ebc_apply.steps.runner import Step
from ebc_core import state
from ebc_core.runtime import log, tools
from ebc_core.sections.commands import Power
from ebc_core.state.phases import COMMANDS

_FLAGS = {"reboot": "-r", "poweroff": "-P", "halt": "-H"}


def steps(job: Job) -> Iterator[Step]:
    power = job.settings.provision.power
    if power and power.condition is not False:
        plan = [Action(power.mode, f"in {power.delay} min" if power.delay else "now")]
        take = partial(_if_the_condition_holds, job, power)
        # Known by its mode alone: a message that differs at each gather must not repeat it.
        yield Step(f"final {power.mode}", None, plan, take, key=("power",), reboots=True)


def shut_down(power: Power) -> None:
    # systemd may stop us at once, and the outcome has yet to be recorded.
    signal.signal(signal.SIGTERM, process.note_stop_request)
    when = f"+{power.delay}" if power.delay else "now"
    tools.run("shutdown", _FLAGS[power.mode], "--", when, *filter(None, [power.message]))
    if not power.delay:  # A later one is in systemd's own file, which `shutdown -c` removes.
        state.mark(state.REBOOT_PENDING)


def _if_the_condition_holds(job: Job, power: Power) -> list[Action] | None:
    if not isinstance(test := power.condition, bool):
        arguments = ["/bin/sh", "-c", test] if isinstance(test, str) else test
        result = process.run("power.condition", arguments, runner.variables(job, COMMANDS))
        if result.code:
            log.info(f"no {power.mode}: its condition gave exit code {result.code}")
            return []
    shut_down(power)
    return None
