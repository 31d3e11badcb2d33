"""A boot that expects a source and finds none. It applies the image's layers, and asks again."""

from collections.abc import Sequence

from ebc_core import state
from ebc_core.runtime import log
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import in_force
from ebc_orchestrator.gather import Run


def end_if_found(runs: Sequence[Run]) -> None:
    """Make this the first boot if a source has turned up, so that safe mode follows a failure."""
    if state.exists(state.NO_SOURCE) and _has_a_source(runs):
        state.remove(state.APPLIED)
        in_force.forget()
        state.remove(state.NO_SOURCE)


def note(runs: Sequence[Run], settings: Table) -> None:
    """Record whether the next boot is to ask again. A machine in service never starts to."""
    is_in_service = in_force.has_settings()
    is_new = state.exists(state.NO_SOURCE) or not is_in_service
    if is_new and lookup(settings, "provision", "expect-source") and not _has_a_source(runs):
        log.warn(
            "no platform or user data was found, so the next boot asks again; attach the seed "
            "and run `early-boot-config rerun`, or see `early-boot-config providers`"
        )
        state.mark(state.NO_SOURCE)
        state.remove(state.GATHERED)
    else:
        state.remove(state.NO_SOURCE)


def _has_a_source(runs: Sequence[Run]) -> bool:
    """Tell whether anything but the image's layers has answered. An empty local file counts."""
    return any(
        run.layer or run.error or ("-local-" in run.provider.name and not run.skipped)
        for run in runs
        if run.provider.role != "image"
    )
