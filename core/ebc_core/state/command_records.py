"""What the phases that run commands leave on a node, for ebc-apply, `status` and `bootstrap`."""

import os
from contextlib import AbstractContextManager, suppress

from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.runtime.errors import Failure
from ebc_core.state import activity
from ebc_core.state.phases import COMMANDS, Phase
from ebc_core.state.reports import StepRecord

# Every command gets this variable, with the name of its phase.
INSIDE_VARIABLE = "EARLY_BOOT_CONFIG_PHASE"
DEFERRED_FILES = "deferred files and units"  # The name of their step.
_SCHEDULED_SHUTDOWN = "/run/systemd/shutdown/scheduled"


def folder(phase: Phase, for_this_boot: bool = False) -> str:
    """Return the folder with a record for each step that has begun. It is locked during the phase.

    Steps for every boot have theirs under /run, so that a restart of the unit does not repeat them.
    """
    return f"{state.STEPS_OF_THIS_BOOT if for_this_boot else state.STEPS}/{phase.name}"


def is_running(phase: Phase) -> bool:
    return files.is_locked(node.path(folder(phase)))


def is_inside_a_command() -> bool:
    return bool(_enclosing_phase())


def is_inside(phase: Phase) -> bool:
    """Tell whether the phase waits for this process, so that waiting for it would never end."""
    try:
        return _enclosing_phase() == phase.name and is_running(phase)
    except PermissionError:  # The command has dropped root.
        return activity.is_shown()


def _enclosing_phase() -> str | None:
    """Return the phase that started this process.

    sudo, su and `env -i` drop its variable, so our ancestors' environments count too.
    """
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
    """Return the kernel's id of this boot.

    It is empty under --root, so that the image's real boot never takes a record from there for its
    own.
    """
    if node.is_live():
        with suppress(FileNotFoundError), open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    return ""


def is_reboot_pending() -> bool:
    return state.exists(state.REBOOT_PENDING) or state.exists(_SCHEDULED_SHUTDOWN)


def begun(phase: Phase) -> list[StepRecord]:
    """Return the steps that have started and have no outcome yet."""
    names = (name for name in _stored(phase) if name.endswith(".json"))
    records = (state.read_struct(name, StepRecord) for name in names)
    return [record for record in records if record and record.outcome == "started"]


def forget(phase: Phase) -> None:
    """Let every step of the phase run again."""
    for name in _stored(phase):
        state.remove(name)


def forget_deferred_files() -> None:
    """Have the next commands phase look at the deferred files again, as at any other file."""
    for name in (each for each in _stored(COMMANDS) if each.endswith(".json")):
        with suppress(Failure):  # The commands phase names a damaged record.
            if (state.read_record(name) or {}).get("name") == DEFERRED_FILES:
                state.remove(name)


def forget_earlier_instances(phase: Phase, generation: int) -> None:
    """Remove the records whose names start with another generation than this one."""
    for name in _stored(phase):
        prefix, hyphen, _ = os.path.basename(name).partition("-")
        if hyphen and prefix.isdigit() and int(prefix) != generation:
            state.remove(name)


def _stored(phase: Phase) -> list[str]:
    return [*state.files_in(folder(phase)), *state.files_in(folder(phase, for_this_boot=True))]


def one_at_a_time(phase: Phase) -> AbstractContextManager[None]:
    """Wait for any other run of a phase with commands. That lock also shows that it is running."""
    if is_inside(phase):
        raise Failure(f"a command cannot run the {phase.name} phase, which is waiting for it")
    files.make_directory(node.path(state.DIRECTORY), 0o700)
    return files.lock(node.path(folder(phase)))
