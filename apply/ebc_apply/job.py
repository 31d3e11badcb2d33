"""What each phase is given, and what it gives back."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from ebc_core.settings.schema.settings import Settings


class Job(NamedTuple):
    settings: Settings
    origin: str | None  # The file that the settings came from, or None for a stream.
    dry_run: bool
    # A phase takes this just before it reads the node's state, since taking it may make a folder.
    lock: Callable[[], AbstractContextManager[None]] = nullcontext


class Action(NamedTuple):
    """One line of what a run did, or would do."""

    action: str
    what: str
