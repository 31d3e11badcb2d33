"""Taking steps in order, each only once, and going on where a kill or a reboot left off."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec

from ebc_apply.job import LISTED, Action, Interrupted, Job
from ebc_apply.steps import process
from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.settings.tree import lookup
from ebc_core.state import command_records, in_force, instance
from ebc_core.state.phases import Phase
from ebc_core.state.reports import StepRecord


class Step(NamedTuple):
    name: str
    content: object  # With the name, what makes it the same step as in an earlier run.
    plan: list[Action]
    # It may return what it did, where that differs from the plan.
    take: Callable[[], list[Action] | None]
    on_failure: str = "stop"
    every_boot: bool = False
    is_safe_to_repeat: bool = False
    # It runs no program, so it is taken under --root too, and it makes its own dry run.
    only_writes_files: bool = False
    is_once_on_a_disk: bool = False  # Other steps are taken again by a new instance.
    reboots: bool = False  # Then being cut off is no failure.
    key: tuple[str, ...] = ()  # Under `provision`. If vendor data gave it, a failure only warns.


class Rebooted(Interrupted):
    """A command was stopped by the reboot that it had asked for."""


def variables(job: Job, phase: Phase) -> dict[str, str]:
    """What every program gets in its environment."""
    instance_id = lookup(job.settings.platform, "instance-id")
    return {
        command_records.INSIDE_VARIABLE: phase.name,
        "INSTANCE_ID": "" if instance_id is None else str(instance_id).replace("\0", ""),
        # After an upgrade of libc or Python, Ubuntu's apt hook would restart this very unit.
        "NEEDRESTART_SUSPEND": "1",
    }


def run(job: Job, phase: Phase, steps: Iterable[Step]) -> tuple[list[Action], list[str]]:
    """What was done, and the failures that were passed over. Any other failure is raised."""
    runner = _Runner(job, phase)
    if job.dry_run or not node.is_live():
        return [action for step in steps for action in runner.listed(step)], []
    if not in_force.is_being_replaced():  # Until then, a failure goes back to them.
        command_records.forget_earlier_instances(phase, instance.generation())
    actions = [action for step in steps for action in runner.take(step)]
    return actions, [problem for each in runner.records if (problem := each.problem())]


def record_as_taken(job: Job, phase: Phase, steps: Iterable[Step]) -> None:
    """Keep these steps from being taken, unless they are for every boot."""
    runner = _Runner(job, phase)
    for step in (each for each in steps if not each.every_boot):
        runner.store(step, StepRecord(step.name, "ok"))


def advice(phase: Phase) -> str:
    return f"see {state.COMMANDS_LOG}; `ebc-apply --phase {phase.name} --retry` tries again"


class _Runner:
    def __init__(self, job: Job, phase: Phase) -> None:
        self._job, self._phase = job, phase
        self.records: list[StepRecord] = []
        self._generation = instance.generation()

    def listed(self, step: Step) -> list[Action]:
        if self._earlier(step):
            return []
        if step.only_writes_files:
            return step.take() or []
        self._report(StepRecord(step.name, "listed"))
        if self._job.dry_run:
            return step.plan
        return [Action(LISTED, " ".join(action)) for action in step.plan]

    def take(self, step: Step) -> list[Action]:
        actions: list[Action] = []
        if record := self._earlier(step):
            log.keep((state.read_record(self._place(step)) or {}).get("warnings", ()))
            if record.outcome == "started":
                record.outcome = "cut off"
                record.error = None if step.reboots else "it did not finish"
                self.store(step, record)
        else:
            record, actions = self._attempt(step)
        if record.problem() and self._is_the_vendors(step):
            log.advise(f"{record.problem()}; going on, since it is the vendor data's")
            self._report(msgspec.structs.replace(record, outcome="passed over"))
            return actions
        self._report(record)
        if record.error is not None and step.on_failure == "stop":
            raise Failure(f"{record.problem()}. Nothing after it has run; {advice(self._phase)}")
        if problem := record.problem():
            log.warn(f"{problem}; going on")
        return actions

    def _is_the_vendors(self, step: Step) -> bool:
        choice = self._job.vendor_choice() if step.key else None
        return bool(choice and choice.is_the_vendors(("provision", *step.key)))

    def _earlier(self, step: Step) -> StepRecord | None:
        """The record that keeps this step from being taken now, if there is one."""
        record = state.read_struct(self._place(step), StepRecord)
        if record is None or record.outcome == "ok":
            return record
        was_passed_over = record.outcome == "failed" and step.on_failure == "continue"
        if self._job.retry or (step.is_safe_to_repeat and not was_passed_over):
            return None
        return record

    def _attempt(self, step: Step) -> tuple[StepRecord, list[Action]]:
        if process.is_asked_to_stop() or state.exists(state.REBOOT_PENDING):
            raise Interrupted(f"stopped before {step.name}")
        log.info(f"running {step.name}")
        self.store(step, StepRecord(step.name, "started"))
        started = time.monotonic()
        try:
            with log.collecting_warnings() as warnings:
                done = step.take()
            record, actions = StepRecord(step.name, "ok"), step.plan if done is None else done
        except Rebooted:
            self.store(step, StepRecord(step.name, "cut off"))  # With no error, the run goes on.
            raise
        except (Failure, OSError) as error:
            code = error.code if isinstance(error, process.ProgramFailed) else None
            record, actions = StepRecord(step.name, "failed", code, describe_error(error)), []
            self._show_output(step, error.tail if isinstance(error, process.ProgramFailed) else b"")
        record.seconds = round(time.monotonic() - started, 3)
        if state.exists(self._place(step)):  # Unless the step itself has run `reset`.
            self.store(step, record, warnings)
        return record, actions

    def _show_output(self, step: Step, tail: bytes) -> None:
        console = self._job.settings.provision.console
        if console and (count := console.failed_output_lines) and tail.strip():
            lines = tail.decode(errors="replace").splitlines()[-count:]
            log.write("\n".join([f"the output of {step.name} ends with:", *lines]))

    def _place(self, step: Step) -> str:
        identity = msgspec.msgpack.encode((step.name, _as_given(step.content)))
        folder = command_records.folder(self._phase, for_this_boot=step.every_boot)
        prefix = f"{self._generation}-" if self._generation and not step.is_once_on_a_disk else ""
        return f"{folder}/{prefix}{hashlib.sha256(identity).hexdigest()}.json"

    def store(self, step: Step, record: StepRecord, warnings: Sequence[str] = ()) -> None:
        """Store a step's record. A later run skips the step, and takes its warnings from here."""
        kept = {"warnings": warnings} if warnings else {}
        state.write_record(self._place(step), msgspec.to_builtins(record) | kept)

    def _report(self, record: StepRecord) -> None:
        self.records.append(record)
        self._job.note_step(msgspec.to_builtins(record))


def _as_given(value: object) -> object:
    """Return a value as plain data, with sorted keys and without defaults.

    That way, a key that an upgrade adds does not make a step run again.
    """
    if isinstance(value, msgspec.Struct):
        pairs = ((field, getattr(value, field.name)) for field in msgspec.structs.fields(value))
        value = {field.name: item for field, item in pairs if item not in (field.default, [], {})}
    if isinstance(value, dict):
        return {key: _as_given(value[key]) for key in sorted(value)}
    return list(map(_as_given, value)) if isinstance(value, list | tuple) else value
