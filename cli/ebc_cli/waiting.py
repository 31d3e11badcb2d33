"""`status --wait`: until the first boot has ended, in success or in failure.

The records say how far the boot has come. The locks and systemd say whether it is still moving, so
that neither a failure from the boot before nor a unit that will never start misleads the wait.
"""

import time
from typing import NamedTuple

from ebc_core import state
from ebc_core.runtime import files, log, node, tools
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.state import command_records, consumers, records
from ebc_core.state.command_records import PhaseRecord
from ebc_core.state.phases import COMMANDS, FILES, PHASES, Phase

_POLL = 0.25
_LONGEST_GAP = 5.0  # Seconds between two steps that are run by hand or by a script.
_GATHER_UNIT = "early-boot-config.service"


class _Step(NamedTuple):
    """The first step of the boot that has not ended."""

    name: str
    is_moving: bool  # Something is running it, or is going to.
    has_begun: bool = False


def _refuse_inside_a_command() -> None:
    for phase in PHASES:
        if command_records.is_inside(phase):
            raise Failure(
                f"a command cannot wait for the first boot, since the {phase.name} phase is "
                "waiting for that command; leave out --wait"
            )


def wait(limit: float | None) -> str | None:
    """Returns what was still being waited for, if `limit` seconds passed first."""
    _refuse_inside_a_command()
    deadline = None if limit is None else Deadline(limit)
    announced, last_movement = None, time.monotonic()
    while step := _next_step():
        if step.is_moving:
            last_movement = time.monotonic()
        elif time.monotonic() - last_movement > (2 * _POLL if step.has_begun else _LONGEST_GAP):
            log.warn(f"nothing is running {step.name}, so the wait ends")
            break
        if deadline and not deadline.remaining():
            return step.name
        if step.name != announced:
            log.info(f"waiting for {step.name}")
            announced = step.name
        time.sleep(_POLL)
    return None


def _next_step() -> _Step | None:
    """None once all steps have ended, or one has failed."""
    busy = _busy_units()
    is_locked = files.is_locked(node.path(state.DIRECTORY)) or any(
        map(command_records.is_running, PHASES)
    )

    def pending(name: str, record: PhaseRecord | None) -> _Step:
        # Without systemd, there is no telling whether a step is going to be started.
        is_to_come = bool(busy) or (busy is None and record is None)
        return _Step(name, is_locked or is_to_come, has_begun=record is not None)

    gather = state.read_struct(state.RUN_REPORT, PhaseRecord)
    if gather is None or gather.outcome == "unfinished" or _GATHER_UNIT in (busy or ()):
        return pending("the gather", gather)
    settings, sent_to_api = state.read_settings(), records.read_delivery().sent_to_api
    if gather.outcome != "ok" or settings is None or consumers.missing(settings, sent_to_api):
        return None
    needed = consumers.needed_phases(settings, sent_to_api)
    for phase in PHASES:
        record = state.read_struct(phase.report, PhaseRecord)
        if record is None and (phase not in needed or (phase == COMMANDS and not node.is_live())):
            continue
        if record is None or not _has_ended(phase, record) or _unit(phase) in (busy or ()):
            if phase.runs_commands and state.exists(command_records.REBOOT_MARKER):
                return _Step("the reboot", is_moving=True)
            return pending(f"the {phase.name} phase", record)
        if record.outcome != "ok":
            break
    return None


def _has_ended(phase: Phase, record: PhaseRecord) -> bool:
    if phase.runs_commands:
        return command_records.ended(phase) is not None
    return record.outcome != "unfinished"


def _unit(phase: Phase) -> str:
    return "ebc-apply.service" if phase == FILES else f"ebc-apply-{phase.name}.service"


def _busy_units() -> set[str] | None:
    """Our units that are queued, running or about to restart. None where systemd cannot say."""
    if not node.has_systemd():
        return None
    units = (_GATHER_UNIT, *map(_unit, PHASES))
    try:
        shown = tools.run("systemctl", "show", "--property=Id,Job,SubState", *units)
    except Failure:  # As while systemd restarts itself after an upgrade.
        return None
    busy = set()
    for block in shown.strip().split("\n\n"):
        unit = dict(line.split("=", 1) for line in block.splitlines())
        if unit.get("Job") or unit["SubState"] not in ("dead", "exited", "failed"):
            busy.add(unit["Id"])
    return busy
