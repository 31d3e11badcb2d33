"""What the phases that run commands leave on a node, for ebc-apply, `status` and `bootstrap`."""

import os
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.state.phases import Phase

# Every command gets this variable, with the name of its phase.
INSIDE_VARIABLE = "EARLY_BOOT_CONFIG_PHASE"
LOG = "/var/log/early-boot-config/commands.log"
REBOOT_MARKER = "/run/early-boot-config/reboot-pending"
_SCHEDULED_SHUTDOWN = "/run/systemd/shutdown/scheduled"


class StepRecord(Struct):
    """One command, or one of our own steps such as the packages. It never holds their text."""

    name: str
    outcome: Literal["ok", "failed", "cut off", "started", "listed", "passed over"]
    exit_code: int | None = None
    error: str | None = None
    seconds: float | None = None

    def problem(self) -> str | None:
        if self.outcome == "cut off":
            return f"{self.name} was cut off by a kill or a reboot"
        return f"{self.name} failed: {self.error}" if self.outcome == "failed" else None


class PhaseRecord(Struct):
    """The part of a phase's report that says how far its commands have come."""

    outcome: str
    error: str | None = None
    boot: str = ""
    steps: list[StepRecord] = []


def folder(phase: Phase, for_this_boot: bool = False) -> str:
    """It has a record for each step that has begun, and is locked while the phase runs.

    Steps for every boot have theirs under /run, so that a restart of the unit does not repeat them.
    """
    return f"{'/run/early-boot-config' if for_this_boot else state.DIRECTORY}/once/{phase.name}"


def is_running(phase: Phase) -> bool:
    return files.is_locked(node.path(folder(phase)))


def is_inside_a_command() -> bool:
    return bool(_enclosing_phase())


def is_inside(phase: Phase) -> bool:
    """Whether the phase is waiting for this process, so that waiting for it would never end."""
    return is_running(phase) and _enclosing_phase() == phase.name


def _enclosing_phase() -> str | None:
    """sudo, su and `env -i` drop the variable, so our ancestors' environments count too."""
    if name := os.environ.get(INSIDE_VARIABLE):
        return name
    prefix, pid = f"{INSIDE_VARIABLE}=".encode(), os.getppid()
    with suppress(OSError):
        while pid > 1:
            with open(f"/proc/{pid}/environ", "rb") as file:
                for variable in file.read().split(b"\0"):
                    if variable.startswith(prefix):
                        return os.fsdecode(variable.removeprefix(prefix))
            with open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
    return None


def boot_id() -> str:
    """Empty under --root, so that no boot of that image takes a listing for its own run."""
    if node.is_live():
        with suppress(FileNotFoundError), open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    return ""


def ended(phase: Phase) -> PhaseRecord | None:
    """The phase's report, unless the phase is running or this boot has yet to run it."""
    record = state.read_struct(phase.report, PhaseRecord)
    if record is None or record.outcome == "unfinished":
        return None
    is_still_due = node.is_live() and state.exists(phase.due_marker) and record.boot != boot_id()
    return None if is_still_due else record


def is_reboot_pending() -> bool:
    return state.exists(REBOOT_MARKER) or state.exists(_SCHEDULED_SHUTDOWN)


def begun(phase: Phase) -> list[StepRecord]:
    """The steps that have started and have no outcome yet."""
    names = (name for name in stored(phase) if name.endswith(".json"))
    records = (state.read_struct(name, StepRecord) for name in names)
    return [record for record in records if record and record.outcome == "started"]


def forget(phase: Phase) -> list[str]:
    """Let every step of the phase run again. Returns the files removed."""
    return [name for name in stored(phase) if files.remove(node.path(name, follow=False))]


def stored(phase: Phase) -> list[str]:
    places = filter(state.exists, (folder(phase), folder(phase, for_this_boot=True)))
    return [f"{place}/{name}" for place in places for name in sorted(os.listdir(node.path(place)))]
