"""`status`: what earlier runs left on the node."""

import os
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ebc_core import state
from ebc_core.logins import keys as ssh_keys
from ebc_core.runtime import log, node, report
from ebc_core.runtime.errors import Failure
from ebc_core.state import command_records, given, instance, reporting
from ebc_core.state.delivered import read_delivery
from ebc_core.state.phases import FILES, PHASES
from ebc_core.state.progress import Verdict, label
from ebc_core.state.public import PublicProgress, visible_progress
from ebc_core.state.reports import Report, StepRecord
from ebc_core.state.safe_mode import saved_on_this_machine

_MOST_ROWS = 5  # Of each list, so that the whole fits a screen.


class Status(msgspec.Struct):
    verdict: Verdict
    headline: str
    warnings: list[dict[str, str | bool]]
    gather: Report | None
    apply: Report | None  # The files phase.
    phases: dict[str, Report]  # Each phase that has run, in the order of a boot.
    done: bool
    moved: bool
    next_boot_gathers: bool
    safe_mode: bool
    problems: list[str]  # Empty once this machine's latest settings have taken effect.
    leftovers: list[dict[str, str]]
    instance_id: str | None = None
    hostname: str | None = None
    report_due: bool = False  # Whether provision.report.url has yet to hear of this outcome.


def collect(gave_up_on: str | None = None) -> Status:
    """Read the node's state. `gave_up_on` is what --wait was waiting for when its time ran out."""
    now = visible_progress()
    problems, verdict, is_public = now.problems(), now.verdict(), isinstance(now, PublicProgress)
    if gave_up_on:
        problems.append(f"The wait timed out before the end of {gave_up_on}.")
        verdict = "running" if verdict in ("ok", "degraded") else verdict
    phases = {step.name: replace(step.report, boot="") for step in now.phases if step.report}
    for phase in PHASES:
        if (run := phases.get(phase.name)) and run.outcome == "unfinished" and not is_public:
            run.steps = command_records.begun(phase)
    fields = ("kind", "name", "remove_with", "path", "item")
    leftovers = [] if is_public else given.read().leftovers()
    is_harmless = not now.is_degraded()
    return Status(
        verdict=verdict,
        headline=now.headline(verdict),
        warnings=[
            {"step": step, "message": text, "advice": is_harmless or log.is_advice(text)}
            for step, text in now.warnings()
        ],
        gather=now.gather.report,
        apply=phases.get(FILES.name),
        phases=phases,
        done=now.is_gathered and not problems,
        moved=now.checks.has_moved(),
        next_boot_gathers=now.next_boot_gathers,
        safe_mode=now.in_safe_mode,
        problems=problems,
        leftovers=[{key: getattr(x, key) for key in fields} for x in leftovers],
        instance_id=None if is_public else _instance_id(),
        hostname=_hostname(),
        report_due=not is_public and state.exists(state.REPORT_DUE),
    )


def unreadable() -> Status:
    """Return the status of a node whose stored files cannot be read."""
    problem = "A stored file cannot be read; see `early-boot-config status`."
    return Status(
        *("failed", "failed: a stored file cannot be read", [], None, None, {}),
        done=False,
        moved=False,
        next_boot_gathers=not state.exists(state.GATHERED),
        safe_mode=state.exists(state.SAFE_MODE),
        problems=[problem],
        leftovers=[],
        instance_id=_instance_id(),
        hostname=_hostname(),
    )


def _instance_id() -> str | None:
    """Return the platform's id, also after a failed gather. Without one, the firmware's serves."""
    ids = [
        reporting.saved().instance_id,
        *map(instance.id_in, saved_on_this_machine().layers.values()),
    ]
    with suppress(Failure):
        if not instance.has_moved(read_delivery().machine):
            ids.append(instance.id_in(state.read_settings() or {}))
    tag = node.dmi("board_asset_tag")  # EC2 has its id there.
    ids += [tag if tag.startswith("i-") else "", node.dmi("product_uuid").lower()]
    return next(filter(None, ids), None)


def _hostname() -> str | None:
    return os.uname().nodename if node.is_live() else None


def as_json(status: Status) -> str:
    return report.as_json(msgspec.to_builtins(status))


def as_text(status: Status, in_full: bool) -> str:
    def table(rows: Sequence[Sequence[str]]) -> list[str]:
        shown = rows if in_full or len(rows) <= _MOST_ROWS + 1 else rows[:_MOST_ROWS]
        rest = [f"  and {len(rows) - len(shown)} more; see --all"] if shown != rows else []
        return [report.columns(shown, "  "), *rest] if rows else []

    lines = [status.headline, *status.problems]
    if warnings := sorted(status.warnings, key=lambda each: bool(each["advice"])):
        lines += ["Warnings:", *table([(str(x["step"]), str(x["message"])) for x in warnings])]
    lines.append(_headline("gather", status.gather))
    if status.gather:
        providers = status.gather.providers or []
        if not in_full:
            started = (each for each in providers if not each.skipped)
            providers = sorted(started, key=lambda each: not each.error)
        lines += table([(p.name, p.outcome, f"{p.seconds:.2f} s", p.detail()) for p in providers])
        if status.gather.error and not any(p.error for p in providers):
            lines.append(f"  {status.gather.error}")
    for phase in PHASES:
        if (run := status.phases.get(phase.name)) or phase == FILES:
            lines.append(_headline(label(phase.name), run))
            steps = run.steps if run else []
            if not in_full and len(steps) > _MOST_ROWS + 1:
                steps = sorted(steps, key=lambda step: step.outcome == "ok")
            lines += table(list(map(_step_row, steps)))
            lines += [f"  {run.error}"] if run and run.error else []
    if status.leftovers:
        lines.append("No longer in the settings, but still there, with what would remove it:")
        lines += table(list(map(_leftover_row, status.leftovers)))
    if status.report_due and status.verdict != "running":
        lines.append("The report has not been delivered; `early-boot-config report` tries now.")
    verb = "reads" if status.next_boot_gathers else "does not read"
    follows = not status.next_boot_gathers and instance.is_followed()
    unless = ", unless the instance is new" if follows else ""
    return log.printable("\n".join([*lines, f"The next boot {verb} user data{unless}."]))


def _leftover_row(leftover: dict[str, str]) -> tuple[str, ...]:
    what, item = leftover["name"], leftover["item"]
    if leftover["kind"] == "SSH key":
        what += f": {ssh_keys.describe(item)}"
    elif item:
        what += f" in {item}"
    return leftover["kind"], what, leftover["remove_with"]


def _step_row(step: StepRecord) -> tuple[str, ...]:
    took = "" if step.seconds is None else f"{step.seconds:.2f} s"
    return step.name, step.outcome, took, step.error or ""


def _headline(step: str, run: Report | None) -> str:
    if run is None:
        return f"{step}: has not run"
    if run.outcome == "unfinished":
        return f"{step}: started {run.started}, and is still running or was interrupted"
    return f"{step}: {run.outcome}, started {run.started}, took {run.seconds:.2f} s"
