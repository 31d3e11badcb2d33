"""How far the boot has come. Everything that reports or depends on its outcome asks here."""

import re
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

from ebc_core import state
from ebc_core.runtime import files, log, node, systemd
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_core.state import command_records, consumers, enabled_units, expected_mounts, instance
from ebc_core.state.delivered import Delivery, read_delivery
from ebc_core.state.phases import COMMANDS, FILES, PHASES, Phase
from ebc_core.state.reports import Report

GATHER = "gather"
Outcome = Literal["ok", "failed", "unfinished", "due"]
Verdict = Literal["running", "ok", "degraded", "failed", "safe mode"]


class Checks(Struct):
    """What must be looked at anew each time, since it can change while none of our code runs.

    Any user can read these fields, and make the checks.
    """

    machine: dict[str, str] = {}
    needs_cluster: bool = False
    mounts: list[str] = []

    def has_moved(self) -> bool:
        return instance.has_moved(self.machine)

    def missing_packages(self) -> list[str]:
        return consumers.missing({"cluster": {}}, False) if self.needs_cluster else []

    def problems(self) -> list[str]:
        found = list(map(_sentence, self.missing_packages()))
        for point in expected_mounts.missing(self.mounts):
            found.append(f"The mount {point} is missing; attach its disk, and run `mount {point}`.")
        for path in state.files_in(state.CLUSTER_FAILURES) if self.needs_cluster else ():
            if step := re.fullmatch(r".*/(reconcile|bootstrap)\.json", path):
                found.append(f"`ebc-cluster {step[1]}` has failed; see `ebc-cluster status`.")
        for unit in enabled_units.failed():
            found.append(f"The unit {unit} has failed; see `systemctl status {unit}`.")
        if self.has_moved():
            found.append(
                "This disk has moved to another machine since its settings were delivered. "
                "To use this machine's user data, run `early-boot-config reset` and reboot."
            )
        return found


class Step(NamedTuple):
    """The gather, or a phase. One that is unfinished is still running, or was killed."""

    name: str
    outcome: Outcome
    report: Report | None = None
    damage: Failure | None = None  # Why its report cannot be read. It then counts as failed.

    @property
    def title(self) -> str:
        return GATHER if self.name == GATHER else f"{self.name} phase"

    @property
    def reason(self) -> str:
        """Why it has not succeeded. This may hold what only root may read."""
        if self.outcome == "due":
            return "it did not start; see `systemctl --failed`"
        return str(self.damage or (self.report and self.report.error) or "it did not finish")

    def has_passed_over_a_failure(self) -> bool:
        return bool(self.report and any(each.problem() for each in self.report.steps))


def progress(settings: Table | None = None) -> "Progress":
    """Return the boot's state as it is now. A caller that has read settings.json passes it."""
    return Progress(settings)


class Progress:
    def __init__(self, settings: Table | None) -> None:
        self.next_boot_gathers = not state.exists(state.GATHERED)
        self.is_gathered = not self.next_boot_gathers or state.exists(state.NO_SOURCE)
        self.is_applied = state.exists(state.APPLIED)
        self.in_safe_mode = state.exists(state.SAFE_MODE)
        if settings is not None:
            self.settings = settings

    @cached_property
    def settings(self) -> Table | None:
        return state.read_settings()

    @cached_property
    def delivery(self) -> Delivery:
        return read_delivery()

    @cached_property
    def missing_packages(self) -> list[str]:
        return consumers.missing(self.settings or {}, self.delivery.sent_to_api)

    @cached_property
    def checks(self) -> Checks:
        known = instance.known() if self.settings is not None else None
        return Checks(
            known.machine if known else {},
            "cluster" in (self.settings or {}),
            mounts=expected_mounts.of(self.settings or {}),
        )

    @cached_property
    def gather(self) -> Step:
        return _stored_step(GATHER) or Step(GATHER, "due")

    @cached_property
    def phases(self) -> list[Step]:
        """The phases that have run or have work to do, in the order of a boot."""
        return list(filter(None, map(self.phase, PHASES)))

    def phase(self, phase: Phase) -> Step | None:
        step = _stored_step(phase.name)
        if phase == FILES and self.is_gathered and not self.is_applied:
            # The report is of earlier settings, or of a cluster's state that has been wiped.
            step = None if step and step.outcome == "ok" else step
        if phase == COMMANDS and not node.is_live():
            return step  # Under --root they can only be listed.
        if phase == COMMANDS and step and step.report and state.exists(phase.due_marker):
            is_of_this_boot = step.report.boot == command_records.boot_id()
            return step if is_of_this_boot else step._replace(outcome="due")
        return step or (Step(phase.name, "due") if phase in self._needed else None)

    @cached_property
    def _needed(self) -> list[Phase]:
        with suppress(Failure):  # Whoever needs the damaged record will say so.
            if consumers.is_installed("apply"):
                return consumers.needed_phases(self.settings or {}, self.delivery.sent_to_api)
        return []

    def next_step(self) -> Step | None:
        """Return the first step that has not succeeded, or None if all have."""
        return next((step for step in (self.gather, *self.phases) if step.outcome != "ok"), None)

    def obstacle(self) -> Step | None:
        """Return the step that keeps the settings from being in force when logins open.

        A later run that fails before it changes anything leaves the markers, and is no obstacle.
        """
        in_force = {GATHER: self.is_gathered, FILES.name: self.is_applied, COMMANDS.name: True}
        steps = (step for step in (self.gather, *self.phases) if not in_force.get(step.name))
        return next((step for step in steps if step.outcome != "ok"), None)

    def obstacle_to(self, phase: Phase) -> Step | None:
        """Return the earlier phase that keeps this one from running."""
        # The commands count on the files, so for them it is not enough that nothing has failed.
        harmless = ("ok",) if phase == COMMANDS and node.is_live() else ("ok", "due")
        for earlier in PHASES[: PHASES.index(phase)]:
            step = self.phase(earlier) if "due" not in harmless else _stored_step(earlier.name)
            if step and step.outcome not in harmless:
                return step
        return None

    def verdict(self, has_ended: bool = False) -> Verdict:
        """Judge the boot. Its own process passes `has_ended`, so as not to count itself as busy."""
        if not self.problems():
            return "degraded" if self.is_degraded() else "ok"
        if not has_ended and self._is_moving():
            return "running"
        return "safe mode" if self.in_safe_mode else "failed"

    def headline(self, verdict: Verdict) -> str:
        """Return the verdict with the step that it is about. This holds nothing private."""
        if verdict == "degraded":
            return "degraded: something that was asked for is left out"
        if verdict == "ok" or not (step := self.next_step()):
            return verdict
        if verdict == "running":
            return f"running: the {step.title}"
        fate = {"failed": "has failed", "due": "has not run"}.get(step.outcome, "did not finish")
        return f"{verdict}: the {step.title} {fate}"

    def _is_moving(self) -> bool:
        if not (self.next_step() or self.in_safe_mode):
            return False
        return self.is_locked() or state.exists(state.REBOOT_PENDING) or bool(are_units_busy())

    def is_locked(self) -> bool:
        """Tell whether one of our commands is changing the node."""
        is_held = files.is_locked(node.path(state.DIRECTORY))
        return is_held or any(map(command_records.is_running, PHASES))

    def warnings(self) -> list[tuple[str, str]]:
        """Return each warning of the latest runs, after the name of its step."""
        steps = (self.gather, *self.phases)
        return [(step.name, text) for step in steps if step.report for text in step.report.warnings]

    def is_degraded(self) -> bool:
        return not all(log.is_advice(text) for _, text in self.warnings())

    def problems(self) -> list[str]:
        """Return a sentence for each reason why this machine's latest settings are not in force."""
        return [*self.stored_problems(), *self._live_problems]

    @cached_property
    def _live_problems(self) -> list[str]:
        """Return the live problems.

        They are looked for once, so that verdict and sentences agree.
        """
        return self.checks.problems()

    def stored_problems(self) -> list[str]:
        """Return the problems that follow from the stored files alone."""
        if damage := next((s.damage for s in (self.gather, *self.phases) if s.damage), None):
            raise damage
        found = []
        if self.gather.outcome == "due":
            found.append("User data has not been gathered.")
        elif self.gather.outcome != "ok":
            found.append("The last gather has not succeeded.")
        elif self.settings is None:
            found.append(f"{state.SETTINGS} is gone; run `early-boot-config` to gather again.")
        lacking = self.checks.missing_packages()
        found += [_sentence(text) for text in self.missing_packages if text not in lacking]
        found += self._problems_of_phases()
        if state.exists(state.ROLLED_BACK):
            found.append(_why_rolled_back())
        if state.exists(state.CLUSTER_CLONED):
            found.append(_sentence(instance.why_the_cluster_is_down()))
        if self.in_safe_mode:
            found.append(
                "This machine is in safe mode. Correct the cause and run `early-boot-config rerun`."
            )
        return found

    def _problems_of_phases(self) -> list[str]:
        failed = [step for step in self.phases if step.outcome in ("failed", "unfinished")]
        found = [f"The last {label(step.name)} has not succeeded." for step in failed]
        for step in self.phases:
            if step.outcome == "ok" and step.has_passed_over_a_failure():
                found.append(f"The last {label(step.name)} went on after a command that failed.")
        due = [step.name for step in self.phases if step.outcome == "due" and not failed]
        if due == [COMMANDS.name]:
            found.append("The commands have not run yet; see ebc-apply.service.")
        elif due:
            found.append("The latest settings have not been applied; run `ebc-apply`.")
        return found


def are_units_busy() -> bool | None:
    """Tell whether one of the boot's units is queued or at work. None if systemd cannot say."""
    with suppress(Failure):  # As while systemd restarts itself after an upgrade.
        if systemd.is_running():
            return any(map(systemd.is_busy, (systemd.GATHER, systemd.APPLY)))
    return None


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _why_rolled_back() -> str:
    lines = ["The latest user data has failed, so the settings before it stay in force."]
    with suppress(Failure, KeyError):  # A full disk leaves the record empty.
        record = state.read_record(state.ROLLED_BACK) or {}
        lines.append(f"  {record['step']}: {record['reason']}")
        lines.append("  " + "; ".join(f"{name}: {fate}" for name, fate in record["phases"].items()))
    return "\n".join([*lines, "Correct the cause and run `early-boot-config rerun`."])


def label(phase: str) -> str:
    """Return the name under which `status` shows a phase."""
    return "apply" if phase == FILES.name else f"apply ({phase})"


def _stored_step(name: str) -> Step | None:
    try:
        report = state.read_struct(state.REPORTS[name], Report)
    except Failure as damage:
        return Step(name, "failed", damage=damage)
    return Step(name, report.outcome, report) if report else None
