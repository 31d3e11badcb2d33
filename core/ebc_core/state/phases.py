"""The phases of ebc-apply: which settings give each work, and what each leaves on the node."""

from collections.abc import Callable
from typing import NamedTuple

from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.settings import network_layers
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup

_HOST_SETTINGS = (("network", "hostname"), ("kernel", "sysctl"), ("kernel", "modules"))
STORAGE_KEYS = ("disks", "raid", "luks", "filesystems", "mounts", "swap", "grow-partitions")
# The keys under `provision` that other phases act on, or none does. The rest are the files phase's.
_NOT_FOR_FILES = (
    "fetch",
    "network",
    "required-providers",
    "safe-mode",
    "skip-application-data",
    "cloud-config",
    "commands",
    "packages",
    "power",
    "script-folders",
    "grow-root",
    *STORAGE_KEYS,
)


class Phase(NamedTuple):
    name: str
    has_work: Callable[[Table], bool]
    # Such a phase runs without the state's lock, since a command may call our own tools.
    runs_commands: bool = False
    # While this record exists the phase runs without work too, to take back what it once made.
    record: str = ""

    def must_run(self, settings: Table) -> bool:
        return self.has_work(settings) or bool(self.record and state.exists(self.record))

    @property
    def report(self) -> str:
        """The outcome of its last run, for `status`."""
        if self.name == "files":
            return state.APPLY_REPORT
        return f"{state.DIRECTORY}/last-apply-{self.name}.json"

    @property
    def due_marker(self) -> str:
        """While this file exists, the phase's unit runs at boot. Otherwise no process starts.

        The files phase has none: its unit runs until `state.APPLIED` exists.
        """
        return f"{state.DIRECTORY}/due/{self.name}"

    def mark_done(self, settings: Table) -> None:
        """What was only listed under --root stays due, and so do commands for every boot."""
        if self.name == "files":
            state.mark(state.APPLIED)
        elif (self.runs_commands or self.name == "disks") and not node.is_live():
            return
        elif not any(lookup(each, "every-boot") for each in _commands(settings, self.name)):
            state.unmark(self.due_marker)


def _commands(settings: Table, when: str) -> list[object]:
    given = (command for _, command in entries(settings, "provision", "commands"))
    return [each for each in given if each and (lookup(each, "when") or "commands") == when]


def _has_late_work(settings: Table) -> bool:
    return (
        bool(_commands(settings, "commands"))
        or any(lookup(settings, "provision", key) for key in ("power", "script-folders"))
        or any(value for _, value in entries(settings, "provision", "packages"))
        or any(lookup(file, "defer") for _, file in entries(settings, "provision", "files"))
    )


def _has_files(settings: Table) -> bool:
    if any(value for key, value in entries(settings, "provision") if key not in _NOT_FOR_FILES):
        return True
    return "motd" in settings or any(lookup(settings, *path) for path in _HOST_SETTINGS)


def _has_disks(settings: Table) -> bool:
    return any(lookup(settings, "provision", key) for key in ("grow-root", *STORAGE_KEYS))


def _has_network(settings: Table) -> bool:
    fallback = lookup(settings, "provision", "network", "fallback")
    return bool(fallback or network_layers.keys(settings))


NETWORK = Phase("network", _has_network, record=state.NETWORK_RECORD)
EARLY = Phase("early", lambda settings: bool(_commands(settings, "early")), runs_commands=True)
DISKS = Phase("disks", _has_disks)
FILES = Phase("files", _has_files)
COMMANDS = Phase("commands", _has_late_work, runs_commands=True)
# In the order of a boot.
PHASES = (NETWORK, EARLY, DISKS, FILES, COMMANDS)
BEFORE_LOGINS = (NETWORK, EARLY, DISKS, FILES)


def start_over(settings: Table) -> None:
    """Forget what was applied before, and have the boot run each phase that `settings` need."""
    state.unmark(state.APPLIED)
    for phase in PHASES:
        if phase == NETWORK and _is_network_in_force(settings):
            state.unmark(phase.due_marker)
            continue
        files.remove(node.path(phase.report, follow=False))
        if phase != FILES and phase.must_run(settings):
            state.mark(phase.due_marker)
        else:
            state.unmark(phase.due_marker)


def _is_network_in_force(settings: Table) -> bool:
    """Whether this boot's offline pass has applied the very network that the gather has found."""
    if not (state.exists(state.FIRST_NETWORK_IN_FORCE) and state.exists(NETWORK.report)):
        return False
    in_force = state.read_json(state.FIRST_NETWORK_IN_FORCE)
    outcome = lookup(state.read_record(NETWORK.report), "outcome")
    return bool(in_force == lookup(settings, "provision", "network") and outcome == "ok")
