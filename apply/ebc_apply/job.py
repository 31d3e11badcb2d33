"""What each phase is given, and what it gives back."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import NamedTuple

from ebc_core.runtime.errors import Failure
from ebc_core.settings.phases import Phase
from ebc_core.settings.schema.settings import Settings

LISTED = "listed"  # The action of what is not done under --root. It is no change.


class Job(NamedTuple):
    settings: Settings
    origin: str | None  # The file that the settings came from, or None for a stream.
    dry_run: bool
    # A phase takes this just before it reads the node's state, since taking it may make a folder.
    lock: Callable[[], AbstractContextManager[None]] = nullcontext
    retry: bool = False  # Whether commands that failed or were cut off are run again.
    # Where a phase that runs commands adds the outcome of each, for its report.
    note_step: Callable[[object], None] = lambda _: None


class Action(NamedTuple):
    """One line of what a run did, or would do."""

    action: str
    what: str


def run_phase(phase: Phase, job: Job) -> list[Action]:
    """A phase's code is loaded only when it has work."""
    actions: list[Action] = import_module(f"ebc_apply.{phase.name}.phase").apply(job)
    return actions


class Interrupted(Exception):
    """The machine is going down, or the run was told to stop. The next run goes on from here."""


class EndedWithFailures(Failure):
    """The phase has come to its end, passing over failures. Another run has nothing to add."""
