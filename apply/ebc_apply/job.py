"""What each phase is given, and what it gives back."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from fnmatch import fnmatchcase
from importlib import import_module
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ebc_core import state
from ebc_core.runtime import log, planning, report, systemd
from ebc_core.runtime.entry import output, output_changes
from ebc_core.runtime.errors import Failure
from ebc_core.schema import parsing
from ebc_core.schema.settings import Settings
from ebc_core.settings.tree import Table
from ebc_core.state import command_records
from ebc_core.state.phases import DISKS, FILES, NETWORK, Phase, keys_of

if TYPE_CHECKING:
    from ebc_apply.tree.content import Span
    from ebc_core.schema.vendor_entries import Choice

_Result = TypeVar("_Result")
LISTED = "listed"  # The action of what is not done under --root. It is no change.


class Job(NamedTuple):
    settings: Settings
    origin: str | None  # The file that the settings came from, or None for a stream.
    dry_run: bool
    retry: bool = False  # Whether commands that failed or were cut off are run again.
    # Where a phase that runs commands adds the outcome of each, for its report.
    note_step: Callable[[object], None] = lambda _: None
    # A plan has no delivery to find the vendor's entries in, and parses in its own way.
    planned_choice: "Choice | None" = None
    parse: Callable[[Table], Settings] = parsing.parse
    fetched: "Mapping[int, Span]" = MappingProxyType({})  # By a rehearsal; by the source's id.

    def vendor_choice(self) -> "Choice | None":
        """Return these settings with and without vendor data, or None if they have none."""
        if self.origin != state.SETTINGS or planning.is_on():
            return self.planned_choice
        from ebc_apply import vendor_data  # Most boots never ask.

        return vendor_data.delivered()

    def lock(self) -> AbstractContextManager[None]:
        """Take the turn at the node's state. A phase does so as late as it can, after downloads."""
        return nullcontext() if self.dry_run else state.turn()


class Action(NamedTuple):
    """One line of what a run did, or would do."""

    action: str
    what: str


def run_phase(phase: Phase, job: Job) -> list[Action]:
    """Import a phase and run it. A phase without work is never loaded."""
    work: Callable[[Job], list[Action]] = import_module(f"ebc_apply.{phase.name}.phase").apply
    if phase == FILES:
        return sparing_the_owner(job, work)
    if phase in (NETWORK, DISKS):
        return sparing_the_owner(job, work, *keys_of(phase.name))
    return work(job)  # Commands must not run twice, so each step looks after itself.


def sparing_the_owner(job: Job, work: Callable[[Job], _Result], *keys: str) -> _Result:
    """Do the work and, if it fails, do it again without the entries of vendor data at fault.

    `keys` are patterns for the keys under `provision` that the work depends on, such as `packages`
    or `files./etc/apt/*`. The default is all.
    """
    try:
        return work(job)
    except (Failure, OSError) as error:
        if not (choice := job.vendor_choice()):
            raise
        return choice.attempt(
            lambda settings: work(job._replace(settings=job.parse(settings))),
            error,
            lambda key: not keys
            or any(fnmatchcase(".".join([*key[1:], ""]), f"{each}.*") for each in keys),
        )


def show_changes(actions: list[Action], dry_run: bool = False, only_count: bool = False) -> None:
    if actions and not only_count:
        (output if dry_run else output_changes)(report.columns(actions))
    count = sum(action.action != LISTED for action in actions)
    log.info(f"{report.count(count, 'change')} {'to make' if dry_run else 'made'}")


class Interrupted(Exception):
    """The machine is going down, or the run was told to stop. The next run goes on from here."""

    def conclude(self) -> None:
        """Log the interruption if a shutdown explains it. Otherwise raise it as a failure."""
        message = f"{self}; the next boot or run goes on from there"
        if not (command_records.is_reboot_pending() or systemd.is_shutting_down()):
            raise Failure(message) from None
        log.info(f"the machine is going down, so this run has {message}")


class EndedWithFailures(Failure):
    """The phase has come to its end, passing over failures. Another run has nothing to add."""
