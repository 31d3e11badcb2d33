"""What must be remembered of the delivered settings when they are replaced or reset."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_core.settings import platform
from ebc_core.settings.tree import Table
from ebc_core.state import leftovers, records
from ebc_core.state.safe_mode import SavedAccess
from ebc_orchestrator import access
from ebc_orchestrator.gather import Run


class _PlatformKeys(Struct):
    keys: list[str]


def check_platform_is_still_there(runs: Sequence[Run]) -> None:
    """Without its seed disc, a gather would succeed and take the machine's keys and network."""
    try:
        delivered = records.read_delivery()
    except Failure:
        return  # The gather is about to replace the damaged record.
    gave_data = {layer.name for layer in delivered.layers}
    for run in runs if not delivered.has_moved() else ():
        if access.is_facts(run.provider) and run.provider.name in gave_data and not run.layer:
            raise Failure(
                f"{run.provider.name} gave this machine's facts before, and gives none now; "
                "attach its disc again, or run `early-boot-config reset` to go on without it"
            )


def keep_settings(new: Table) -> None:
    """For ebc-apply, which works out what they have left behind. Damaged ones are not kept."""
    with suppress(Failure):
        old, last_apply = state.read_settings(), state.read_record(state.APPLY_REPORT)
        if old and old != new and last_apply and last_apply.get("outcome") != "failed":
            kept = leftovers.earlier_settings()
            state.write_record(state.EARLIER_SETTINGS, {"settings": [*kept, old]})


def keep_platform_keys() -> None:
    """For `seal`, which must find them in authorized_keys even after a `reset`."""
    if keys := platform_keys():
        state.write_record(state.PLATFORM_KEYS, {"keys": keys})


def platform_keys() -> list[str]:
    """Every SSH key that a platform is known to have given this disk."""
    tables, keys = [], []
    with suppress(Failure):  # A damaged file is a good reason to reset or to gather again.
        tables.append(state.read_settings() or {})
    with suppress(Failure):
        access = state.read_struct(state.ACCESS, SavedAccess)
        tables += access.layers.values() if access else ()
    with suppress(Failure):
        keys += (state.read_struct(state.PLATFORM_KEYS, _PlatformKeys) or _PlatformKeys([])).keys
    for facts in (platform.read(table.get("platform")) for table in tables):
        keys += [*facts.ssh_keys, *(key for own in facts.users.values() for key in own)]
    return list(dict.fromkeys(keys))
