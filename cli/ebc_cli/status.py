"""`status`: what earlier runs left on the node."""

import msgspec

from ebc_core import state
from ebc_core.logins import public_keys
from ebc_core.runtime import log, node, report
from ebc_core.state import command_records, consumers, leftovers, records
from ebc_core.state.leftovers import Leftover
from ebc_core.state.phases import COMMANDS, FILES, PHASES
from ebc_core.state.records import GatherReport, PhaseReport, StepReport


class Status(msgspec.Struct):
    gather: GatherReport | None
    apply: StepReport | None  # The files phase.
    phases: dict[str, PhaseReport]  # Each phase that has run, in the order of a boot.
    done: bool
    moved: bool
    next_boot_gathers: bool
    safe_mode: bool
    problems: list[str]  # Empty once this machine's latest settings have taken effect.
    leftovers: list[Leftover]


def collect(gave_up_on: str | None = None) -> Status:
    """`gave_up_on` is the step that --wait was waiting for when its time ran out."""
    gather = state.read_struct(state.RUN_REPORT, GatherReport)
    phases = {p.name: run for p in PHASES if (run := state.read_struct(p.report, PhaseReport))}
    for phase in PHASES:
        if (run := phases.get(phase.name)) and run.outcome == "unfinished":
            run.steps = command_records.begun(phase)
    delivery = records.read_delivery()
    moved, marked = delivery.has_moved(), state.exists(state.GATHERED)
    apply = phases.get(FILES.name)
    if apply and apply.outcome == "ok" and marked and not state.exists(state.APPLIED):
        # Release 0.1.0 kept the report of an earlier apply when it gathered again.
        apply = None
        del phases[FILES.name]
    problems = _problems(gather, phases, delivery.sent_to_api)
    if gave_up_on:
        problems.append(f"The wait timed out before the end of {gave_up_on}.")
    if moved:
        problems.append(
            "This disk has moved to another machine since its settings were delivered. "
            "To use this machine's user data, run `early-boot-config reset` and reboot."
        )
    if in_safe_mode := state.exists(state.SAFE_MODE):
        problems.append(
            "This machine is in safe mode. Correct the cause and run `early-boot-config rerun`."
        )
    done = marked and not problems
    return Status(
        gather, apply, phases, done, moved, not marked, in_safe_mode, problems, leftovers.read()
    )


def _problems(gather: GatherReport | None, phases: dict[str, PhaseReport], sent: bool) -> list[str]:
    problems = []
    settings = state.read_settings()
    if gather is None:
        problems.append("User data has not been gathered.")
    elif gather.outcome != "ok":
        problems.append("The last gather has not succeeded.")
    elif settings is None:
        problems.append(f"{state.SETTINGS} is gone; run `early-boot-config` to gather again.")
    missing = consumers.missing(settings or {}, sent)
    problems += [f"{text[0].upper()}{text[1:]}." for text in missing]
    failed = [name for name, run in phases.items() if run.outcome != "ok"]
    problems += [f"The last {_label(name)} has not succeeded." for name in failed]
    for name, run in phases.items():
        if run.outcome == "ok" and any(step.problem() for step in run.steps):
            problems.append(f"The last {_label(name)} went on after a command that failed.")
    waiting = [p for p in consumers.needed_phases(settings or {}, sent) if p.name not in phases]
    if not (missing or failed):
        if any(phase != COMMANDS for phase in waiting):
            problems.append("The latest settings have not been applied; run `ebc-apply`.")
        elif waiting and node.is_live():  # Under --root they could only be listed.
            problems.append("The commands have not run yet; see ebc-apply-commands.service.")
    return problems


def as_json(status: Status) -> str:
    return report.as_json(msgspec.to_builtins(status))


def as_text(status: Status) -> str:
    lines = [_headline("gather", status.gather)]
    if status.gather:
        providers = status.gather.providers
        rows = [(p.name, p.outcome, f"{p.seconds:.2f} s", p.detail()) for p in providers]
        lines += [report.columns(rows, "  ")] if rows else []
        if status.gather.error and not any(p.error for p in providers):
            lines.append(f"  {status.gather.error}")
    for phase in PHASES:
        if (run := status.phases.get(phase.name)) or phase == FILES:
            lines.append(_headline(_label(phase.name), run))
            steps = list(map(_step_row, run.steps)) if run else []
            lines += [report.columns(steps, "  ")] if steps else []
            lines += [f"  {run.error}"] if run and run.error else []
    if status.leftovers:
        lines.append("No longer in the settings, but still there, with what would remove it:")
        lines.append(report.columns(list(map(_leftover_row, status.leftovers)), "  "))
    verb = "reads" if status.next_boot_gathers else "does not read"
    return log.printable("\n".join([*lines, f"The next boot {verb} user data.", *status.problems]))


def _leftover_row(leftover: Leftover) -> tuple[str, ...]:
    what = leftover.name
    if leftover.kind == "SSH key":
        what += f": {public_keys.describe(leftover.item)}"
    elif leftover.item:
        what += f" in {leftover.item}"
    return leftover.kind, what, leftover.remove_with


def _step_row(step: command_records.StepRecord) -> tuple[str, ...]:
    took = "" if step.seconds is None else f"{step.seconds:.2f} s"
    return step.name, step.outcome, took, step.error or ""


def _label(phase: str) -> str:
    return "apply" if phase == FILES.name else f"apply ({phase})"


def _headline(step: str, run: StepReport | None) -> str:
    if run is None:
        return f"{step}: has not run"
    if run.outcome == "unfinished":
        return f"{step}: started {run.started}, and is still running or was interrupted"
    return f"{step}: {run.outcome}, started {run.started}, took {run.seconds:.2f} s"
