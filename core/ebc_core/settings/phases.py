"""The phases of ebc-apply: which settings give each work, and what each leaves on the node."""

from collections.abc import Callable
from typing import NamedTuple

from ebc_core.runtime import files, node, state
from ebc_core.settings.tree import Table, lookup

_HOST_SETTINGS = (("network", "hostname"), ("kernel", "sysctl"), ("kernel", "modules"))
# The keys under `provision` that other phases act on, or none does. The rest are the files phase's.
_NOT_FOR_FILES = (
    "fetch",
    "required-providers",
    "commands",
    "packages",
    "power",
    "script-folders",
)


class Phase(NamedTuple):
    name: str
    has_work: Callable[[Table], bool]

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

    def mark_done(self) -> None:
        if self.name == "files":
            state.mark(state.APPLIED)
        else:
            state.unmark(self.due_marker)


def _has_files(settings: Table) -> bool:
    provision = lookup(settings, "provision")
    entries = provision.items() if isinstance(provision, dict) else ()
    if any(value for key, value in entries if key not in _NOT_FOR_FILES):
        return True
    return "motd" in settings or any(lookup(settings, *path) for path in _HOST_SETTINGS)


FILES = Phase("files", _has_files)
# In the order of a boot.
PHASES = (FILES,)


def start_over(settings: Table) -> None:
    """Forget what was applied before, and have the boot run each phase that `settings` need."""
    state.unmark(state.APPLIED)
    for phase in PHASES:
        files.remove(node.path(phase.report, follow=False))
        if phase != FILES and phase.has_work(settings):
            state.mark(phase.due_marker)
        else:
            state.unmark(phase.due_marker)
