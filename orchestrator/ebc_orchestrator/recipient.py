"""Saving who gets the report, from all that can be read. A failed gather delivers no settings."""

from collections.abc import Sequence
from contextlib import suppress

from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_core.sections.report import recipient_in
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import instance, reporting
from ebc_orchestrator.gather import Run


def save(runs: Sequence[Run], ways_in: dict[str, Table]) -> None:
    """Store the recipient that these runs name. `ways_in` is what safe mode can read of each."""
    readable = {run.provider.name: run.layer.settings for run in runs if run.layer}
    layers = [readable.get(name, table) for name, table in ways_in.items()]
    whole, found, earlier = merge(layers), recipient_in(layers), None
    if not found and lookup(whole, "provision", "report", "url") != "":
        # A mistake in the user data's URL must not silence the image's.
        found = recipient_in([ways_in[run.provider.name] for run in runs if run.provider.role])
    with suppress(Failure):
        if not found and any(run.error for run in runs):  # Its source may be the one that failed.
            found = reporting.saved().recipient
        earlier = lookup(state.read_settings(), "provision", "report")
    with suppress(OSError):  # A report never fails a boot.
        if found or earlier:
            reporting.save(reporting.Saved(instance.id_in(whole), found))
        else:
            state.remove(state.REPORT_DUE)
            state.remove(state.REPORT_TO)
