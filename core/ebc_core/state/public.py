"""The boot's state for users other than root, who cannot read the state folder.

The record holds no text from the settings or from an error, since any of that may be a secret.
"""

import os
from contextlib import suppress

import msgspec

from ebc_core import state
from ebc_core.runtime import files, node, report
from ebc_core.runtime.errors import Failure
from ebc_core.state import activity, command_records
from ebc_core.state.phases import COMMANDS
from ebc_core.state.progress import GATHER, Checks, Outcome, Progress, Step, progress
from ebc_core.state.reports import Report


class PublicRecord(msgspec.Struct):
    steps: list[tuple[str, Outcome, Report | None]] = []
    has_problems: bool = True
    is_gathered: bool = False
    next_boot_gathers: bool = True
    in_safe_mode: bool = False
    warnings: int = 0
    is_degraded: bool = False
    commands_ran_in: str | None = None  # The id of a boot, if the next one has commands too.
    checks: Checks = msgspec.field(default_factory=Checks)
    version: int = 1


def publish() -> None:
    """Bring the record up to date. A failure to do so must not fail the caller's own work."""
    path, now = node.path(state.PUBLIC, follow=False), progress()
    with suppress(OSError):
        if now.gather.outcome == "due" and not now.in_safe_mode:
            files.remove(path)
            return
        data, earlier = msgspec.json.encode(_record(now)), b""
        with suppress(FileNotFoundError), open(path, "rb") as file:
            earlier = file.read()
        try:
            if data != earlier:
                files.write(path, data, 0o644)
        except OSError:  # A full disk still has room in the block of the earlier record.
            with open(path, "r+b") as file:
                file.write(data.ljust(len(earlier)))


def _record(now: Progress) -> PublicRecord:
    record = PublicRecord(
        is_gathered=now.is_gathered,
        next_boot_gathers=now.next_boot_gathers,
        in_safe_mode=now.in_safe_mode,
    )
    with suppress(Failure):  # A damaged file is a problem, which root's `status` names.
        for step in (now.gather, *now.phases):
            run = step.report and Report(
                step.report.outcome, step.report.started, step.report.seconds, None
            )
            record.steps.append((step.name, step.outcome, run))
            if step.name == COMMANDS.name and step.report and state.exists(COMMANDS.due_marker):
                record.commands_ran_in = step.report.boot
        record.warnings, record.is_degraded = len(now.warnings()), now.is_degraded()
        machine = {key: id for key, id in now.checks.machine.items() if key != "product_uuid"}
        record.checks = msgspec.structs.replace(now.checks, machine=machine)
        record.has_problems = bool(now.stored_problems()) or now.checks.has_moved()
    return record


def visible_progress() -> Progress:
    """Return the boot's state, as far as this user may see it."""
    is_closed = state.exists(state.DIRECTORY) and not os.access(node.path(state.DIRECTORY), os.R_OK)
    return PublicProgress() if is_closed else progress()


class PublicProgress(Progress):
    def __init__(self) -> None:
        self._record = record = state.read_struct(state.PUBLIC, PublicRecord) or PublicRecord()
        self.is_gathered, self.next_boot_gathers = record.is_gathered, record.next_boot_gathers
        self.in_safe_mode, self.checks = record.in_safe_mode, record.checks
        self.gather, *self.phases = [Step(*step) for step in record.steps] or [Step(GATHER, "due")]
        if node.is_live() and record.commands_ran_in not in (None, command_records.boot_id()):
            self.phases[-1] = self.phases[-1]._replace(outcome="due")

    def stored_problems(self) -> list[str]:
        has_problems = self._record.has_problems or self.next_step()
        return ["Run this as root to see what has not succeeded."] if has_problems else []

    def warnings(self) -> list[tuple[str, str]]:
        hidden = f"{report.count(self._record.warnings, 'warning')}, which only root can read"
        return [("all", hidden)] if self._record.warnings else []

    def is_degraded(self) -> bool:
        return self._record.is_degraded

    def is_locked(self) -> bool:
        return activity.is_shown()
