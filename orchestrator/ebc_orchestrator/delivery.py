"""settings.json, and the record of which layers made it and on which machine."""

from collections.abc import Sequence

from ebc_core.runtime import log, node, state
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.merge import merge
from ebc_core.userdata.settings_json import Layer
from ebc_core.userdata.tree import Table


def store(layers: Sequence[Layer], settings: Table) -> None:
    state.unmark(state.APPLIED)  # New settings have not been applied.
    record = {"machine": _machine(), "layers": [layer._asdict() for layer in layers]}
    state.write_record(state.DELIVERY, record)
    state.write_json(state.SETTINGS, settings)


def settings() -> Table:
    delivered = state.read_json(state.SETTINGS)
    if delivered is None:
        raise Failure(f"nothing has been delivered: there is no {node.path(state.SETTINGS)}")
    return delivered


def layers() -> list[Layer]:
    delivered = settings()
    record = state.read_record(state.DELIVERY) or {}
    stored = [Layer(**layer) for layer in record.get("layers", [])]
    if merge(layer.settings for layer in stored) == delivered:
        return stored
    log.warn("settings.json is not what the last run delivered, so its origins are unknown")
    return [Layer("settings.json", state.SETTINGS, delivered)]


def has_moved() -> bool:
    """Whether the settings were delivered on another machine, as after cloning a disk."""
    then = (state.read_record(state.DELIVERY) or {}).get("machine", {})
    return any(then.get(key, value) != value for key, value in _machine().items())


def _machine() -> dict[str, str]:
    """What the firmware calls this machine. On EC2 the asset tag is the instance id."""
    identity = {
        "product_uuid": node.dmi("product_uuid").lower(),
        "board_asset_tag": node.dmi("board_asset_tag"),
        "hypervisor_uuid": node.sysfs("hypervisor/uuid"),
    }
    return {key: value for key, value in identity.items() if value}
