"""What a source gave at an earlier gather, for a platform that says some things only once."""

from collections.abc import Iterator
from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import instance

_CLOUD_INITS_RECORD = "/var/lib/cloud/data/instance-id"


def layers(on_any_machine: bool = False) -> Iterator[Table]:
    """Yield the delivered layers, as they are stored. A damaged record has none."""
    if state.exists(state.DELIVERY) and (on_any_machine or not has_moved()):
        with suppress(Failure):
            yield from (state.read_record(state.DELIVERY) or {}).get("layers", ())


def facts(variant: str, on_any_machine: bool = False) -> Table:
    """Return the settings that a platform's facts provider gave, if only to safe mode."""
    tables = [layer["settings"] for layer in layers(on_any_machine)]
    if state.exists(state.ACCESS):
        from ebc_core.state.safe_mode import saved_on_this_machine  # A first boot has none.

        tables += saved_on_this_machine().layers.values()
    return next((each for each in tables if lookup(each, "platform", "name") == variant), {})


def had_network(variant: str) -> bool:
    """Tell whether the platform gave a network. It must go on to, when only one link is left."""
    return bool(lookup(facts(variant), "provision", "network"))


def instance_id(variant: str) -> str:
    """Return the id under which we or cloud-init have known this machine, or ""."""
    if own := lookup(facts(variant), "platform", "instance-id"):
        return str(own)
    record = None if has_moved() else limits.read_node_file(_CLOUD_INITS_RECORD)
    return (record or b"").decode(errors="replace").strip()


def has_moved() -> bool:
    """Tell whether the settings were delivered on another machine, or their record is damaged."""
    try:
        return instance.has_moved((state.read_record(state.DELIVERY) or {}).get("machine", {}))
    except Failure:
        return True
