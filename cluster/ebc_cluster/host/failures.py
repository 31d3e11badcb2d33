"""Why a reconcile, bootstrap or snapshot last failed in this boot, for both `status` commands."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, get_args

from msgspec import Struct

from ebc_core import state
from ebc_core.runtime.errors import Failure, describe_error

Step = Literal["reconcile", "bootstrap", "snapshot"]


class _Note(Struct):
    reason: str


def _path(step: Step) -> str:
    return f"{state.CLUSTER_FAILURES}/{step}.json"


def note(step: Step, error: Exception) -> None:
    with suppress(Failure, OSError):  # The error itself matters more.
        state.write_struct(_path(step), _Note(describe_error(error)))
    state.report_an_outcome()


def clear(step: Step) -> None:
    if state.remove(_path(step)):
        state.report_an_outcome()


def clear_all() -> None:
    for step in get_args(Step):
        clear(step)


@contextmanager
def noting(step: Step) -> Iterator[None]:
    """Note a failure of the block, or clear the note if it succeeds."""
    try:
        yield
    except (Failure, OSError) as error:
        note(step, error)
        raise
    clear(step)


def reasons() -> dict[Step, str]:
    notes = {step: state.read_struct(_path(step), _Note) for step in get_args(Step)}
    return {step: each.reason for step, each in notes.items() if each}
