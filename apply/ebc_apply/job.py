"""What each phase is given, and what it gives back."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ebc_core import state
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure
from ebc_core.schema import parsing
from ebc_core.schema.settings import Settings
from ebc_core.settings.tree import Table
from ebc_core.state.phases import DISKS, FILES, NETWORK, STORAGE_KEYS, Phase

if TYPE_CHECKING:
    from ebc_core.settings.vendor_entries import Choice

_Result = TypeVar("_Result")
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
    # A plan has no delivery to find the vendor's entries in, and parses in its own way.
    planned_choice: "Choice | None" = None
    parse: Callable[[Table], Settings] = parsing.parse

    def vendor_choice(self) -> "Choice | None":
        """Return these settings with and without vendor data, or None if they have none."""
        if self.origin != state.SETTINGS or node.is_planning():
            return self.planned_choice
        from ebc_apply import vendor_data  # Most boots never ask.

        return vendor_data.delivered()


class Action(NamedTuple):
    """One line of what a run did, or would do."""

    action: str
    what: str


def run_phase(phase: Phase, job: Job) -> list[Action]:
    """A phase's code is loaded only when it has work."""
    work: Callable[[Job], list[Action]] = import_module(f"ebc_apply.{phase.name}.phase").apply
    if phase == FILES:
        return sparing_the_owner(job, work)
    if phase in (NETWORK, DISKS):
        keys = ("network",) if phase == NETWORK else ("grow-root", *STORAGE_KEYS)
        return sparing_the_owner(job, work, *keys)
    return work(job)  # Commands must not run twice, so each step looks after itself.


def sparing_the_owner(job: Job, work: Callable[[Job], _Result], *keys: str) -> _Result:
    """Do the work and, if it fails, do it again without the entries of vendor data at fault.

    `keys` are those under `provision` that the work depends on. The default is all.
    """
    try:
        return work(job)
    except (Failure, OSError) as error:
        if not (choice := job.vendor_choice()):
            raise
        return choice.attempt(
            lambda settings: work(job._replace(settings=job.parse(settings))),
            error,
            lambda key: not keys or key[1:2] in [(each,) for each in keys],
        )


class Interrupted(Exception):
    """The machine is going down, or the run was told to stop. The next run goes on from here."""


class EndedWithFailures(Failure):
    """The phase has come to its end, passing over failures. Another run has nothing to add."""
