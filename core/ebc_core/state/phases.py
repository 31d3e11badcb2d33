"""The phases of ebc-apply: which settings give each work, and what each leaves on the node."""

from collections.abc import Callable
from typing import NamedTuple

from ebc_core import state
from ebc_core.runtime import node
from ebc_core.settings import index, network_layers
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import in_force, needed_packages

_HOST_SETTINGS = (("network", "hostname"), ("kernel", "sysctl"), ("kernel", "modules"))
SCRIPT_FOLDERS = "/var/lib/cloud/scripts"


class Phase(NamedTuple):
    name: str
    has_work: Callable[[Table], bool]
    # Such a phase runs without the state's lock, since a command may call our own tools.
    runs_commands: bool = False
    # While this record exists the phase runs without work too, to take back what it once made.
    record: str = ""

    def must_run(self, settings: Table) -> bool:
        """Tell whether the phase has work, or may have something to take back."""
        has_record = bool(self.record and state.exists(self.record))
        return self.name == "files" or has_record or self.has_work(settings)

    @property
    def report(self) -> str:
        return state.REPORTS[self.name]

    @property
    def due_marker(self) -> str:
        """Return the path of this phase's marker.

        While this file exists, a boot runs the phase. The files phase has `state.APPLIED`.
        """
        return f"{state.DUE}/{self.name}"

    def is_due(self) -> bool:
        """Tell whether a boot is to run this phase."""
        if self.name == "files":
            return not state.exists(state.APPLIED)
        has_scripts = self.name == "commands" and state.files_in(f"{SCRIPT_FOLDERS}/per-boot")
        return state.exists(self.due_marker) or bool(has_scripts)

    def mark_done(self, settings: Table) -> None:
        """Record that the phase is no longer due.

        It stays due if it was only listed under --root, or has commands for every boot.
        """
        if self.name == "files":
            state.mark(state.APPLIED)
            in_force.forget()
        elif (self.runs_commands or self.name == "disks") and not node.is_live():
            return
        elif not self.has_commands_for_every_boot(settings):
            state.remove(self.due_marker)

    def has_commands_for_every_boot(self, settings: Table) -> bool:
        return any(lookup(each, "every-boot") for each in _commands(settings, self.name))


def _commands(settings: Table, when: str) -> list[object]:
    given = (command for _, command in entries(settings, "provision", "commands"))
    return [each for each in given if each and (lookup(each, "when") or "commands") == when]


def keys_of(phase: str) -> list[str]:
    """Return the keys under `provision` that a phase acts on."""
    return [key for key, section in index.SECTION_OF.items() if index.PHASE_OF[section] == phase]


def _has_keys(settings: Table, phase: str, but: tuple[str, ...] = ()) -> bool:
    return any(lookup(settings, "provision", key) for key in keys_of(phase) if key not in but)


def _has_late_work(settings: Table) -> bool:
    return (
        bool(_commands(settings, "commands"))
        or _has_keys(settings, "commands", but=("commands", "packages"))
        or any(value for _, value in entries(settings, "provision", "packages"))
        or any(lookup(file, "defer") for _, file in entries(settings, "provision", "files"))
        or _lacks_packages(settings)
    )


def _lacks_packages(settings: Table) -> bool:
    locale, ntp = (lookup(settings, "provision", key) for key in ("locale", "ntp"))
    is_on = isinstance(ntp, dict) and ntp.get("enabled", True)
    client = str(lookup(ntp, "client") or "auto") if is_on else None
    return bool(needed_packages.for_locale(str(locale or "")) or needed_packages.for_ntp(client))


def _has_files(settings: Table) -> bool:
    if _has_keys(settings, "files"):
        return True
    return "motd" in settings or any(lookup(settings, *path) for path in _HOST_SETTINGS)


def _has_network(settings: Table) -> bool:
    keys = ("fallback", "renderer", "openvswitch")
    has_key = any(lookup(settings, "provision", "network", key) for key in keys)
    return bool(has_key or network_layers.keys(settings))


NETWORK = Phase("network", _has_network, record=state.NETWORK_RECORD)
EARLY = Phase("early", lambda settings: bool(_commands(settings, "early")), runs_commands=True)
DISKS = Phase("disks", lambda settings: _has_keys(settings, "disks"))
FILES = Phase("files", _has_files)
COMMANDS = Phase("commands", _has_late_work, runs_commands=True)
# In the order of a boot.
PHASES = (NETWORK, EARLY, DISKS, FILES, COMMANDS)
BEFORE_LOGINS = (NETWORK, EARLY, DISKS, FILES)


def start_over(settings: Table) -> None:
    """Forget what was applied before, and have the boot run each phase that `settings` need."""
    state.remove(state.APPLIED)
    for phase in PHASES:
        state.remove(phase.report)
        if phase != FILES and phase.must_run(settings):
            state.mark(phase.due_marker)
        else:
            state.remove(phase.due_marker)
