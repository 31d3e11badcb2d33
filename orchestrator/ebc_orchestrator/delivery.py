"""settings.json, and the record of which layers made it and on which machine."""

from collections.abc import Sequence

from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings import platform
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table
from ebc_core.state import phases


def store(layers: Sequence[Layer], settings: Table, sent_to_api: bool) -> None:
    # The new settings have not been applied, whatever became of the ones before them.
    phases.start_over(settings)
    stored = [layer._asdict() for layer in layers]
    record = {"machine": machine(), "layers": stored, "sent_to_api": sent_to_api}
    state.write_record(state.DELIVERY, record)
    _store_facts(platform.read(settings.get("platform")))
    files.write(node.path(state.SUMMARY_DUE, follow=False), b"")
    state.write_json(state.SETTINGS, settings)


def _store_facts(facts: platform.Facts) -> None:
    path = node.path(state.PLATFORM_ENV, follow=False)
    if facts.values:
        files.write(path, platform.environment_file(facts).encode())
    else:
        files.remove(path)


def settings() -> Table:
    delivered = state.read_settings()
    if delivered is None:
        raise Failure(f"nothing has been delivered: there is no {node.path(state.SETTINGS)}")
    return delivered


def machine() -> dict[str, str]:
    """The ids by which the firmware knows this machine. On EC2 the asset tag is the instance id."""
    identity = {
        "product_uuid": node.dmi("product_uuid").lower(),
        "board_asset_tag": node.dmi("board_asset_tag"),
        "hypervisor_uuid": node.sysfs("hypervisor/uuid"),
    }
    return {key: value for key, value in identity.items() if value}
