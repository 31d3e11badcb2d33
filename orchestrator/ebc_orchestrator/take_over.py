"""The gather on a machine that cloud-init has set up. It is in order, so nothing here may fail."""

from collections.abc import Callable, Sequence

from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table
from ebc_core.state import host_key_owner, instance
from ebc_orchestrator.gather import Run

Merged = tuple[list[Layer], Table]


def begin(runs: Sequence[Run], read: Callable[[], Merged], is_boot: bool) -> Merged:
    """Return the settings that count as applied, and have ebc-apply record them as that.

    A boot goes on without user data that cannot be read. A later `rerun` then takes over instead.
    """
    host_key_owner.claim()
    state.mark(state.TAKE_OVER_DUE)
    try:
        merged = read()
    except Failure as failure:
        if not is_boot:
            raise
        log.warn(
            "this machine stays as cloud-init left it, but its user data cannot be read, so its "
            f"commands for every boot do not run; `early-boot-config rerun` tries again: {failure}"
        )
        layers = [run.layer for run in runs if run.layer and run.provider.role]
        return layers, validated(layers)
    if any(run.layer for run in runs if run.provider.role == "facts"):
        instance.stop_taking_over()
    return merged
