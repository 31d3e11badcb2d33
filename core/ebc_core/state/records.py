"""The stored records, as they are read. A boot only writes them, and does not load this module."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from ebc_core import state
from ebc_core.runtime import log
from ebc_core.settings.by_name import without_withdrawn
from ebc_core.settings.merge import merge
from ebc_core.settings.settings_json import Layer
from ebc_core.state.command_records import StepRecord
from ebc_orchestrator import delivery

_Seconds = Annotated[float, Meta(ge=0, le=1e12)]


class StepReport(Struct):
    """last-apply.json."""

    outcome: Literal["ok", "failed", "unfinished"]
    started: str
    seconds: _Seconds
    error: str | None


class PhaseReport(StepReport, omit_defaults=True):
    """last-apply-PHASE.json. Only the phases that run commands have steps."""

    steps: list[StepRecord] = []


class ProviderReport(Struct):
    name: str
    outcome: str
    seconds: _Seconds
    desc: str | None
    error: str | None
    skipped: str | None = None

    def detail(self) -> str:
        return f"not started: {self.skipped}" if self.skipped else self.error or self.desc or ""


class GatherReport(StepReport):
    """last-run.json."""

    providers: list[ProviderReport]


class StoredLayer(Struct):
    name: str
    desc: str
    settings: dict[str, Any]
    parts: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (state.is_plain(self.settings) and state.is_plain(self.parts)):
            raise ValueError("no provider can give these settings")


class Delivery(Struct):
    """delivery.json."""

    machine: dict[str, str]
    layers: list[StoredLayer]
    sent_to_api: bool = False

    def has_moved(self) -> bool:
        """Whether the settings were delivered on another machine, as after cloning a disk."""
        return any(self.machine.get(key, now) != now for key, now in delivery.machine().items())


def read_delivery() -> Delivery:
    return state.read_struct(state.DELIVERY, Delivery) or Delivery({}, [])


def delivered_layers() -> list[Layer]:
    delivered = delivery.settings()
    stored = [
        Layer(each.name, each.desc, each.settings, each.parts) for each in read_delivery().layers
    ]
    tables = [layer.settings for layer in stored]
    if (
        without_withdrawn(merge(tables)) == delivered
        or merge(tables, keep_rivals=True) == delivered
    ):
        return stored
    log.warn("settings.json is not what the last run delivered, so its origins are unknown")
    return [Layer("settings.json", state.SETTINGS, delivered)]
