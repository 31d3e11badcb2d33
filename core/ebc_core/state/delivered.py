"""delivery.json: which layers made settings.json, and on which machine."""

from typing import Any

from msgspec import Struct

from ebc_core import state
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table


class StoredLayer(Struct):
    name: str
    desc: str
    settings: dict[str, Any]
    parts: dict[str, dict[str, Any]] = {}

    def __post_init__(self) -> None:
        if not (state.is_plain(self.settings) and state.is_plain(self.parts)):
            raise ValueError("no provider can give these settings")


class Delivery(Struct):
    machine: dict[str, str]
    layers: list[StoredLayer]
    sent_to_api: bool = False
    is_edited: bool = False  # Whether a text that the layers take from settings.json has changed.

    def tables(self) -> list[Table]:
        return [layer.settings for layer in self.layers]


def read_delivery() -> Delivery:
    return state.read_struct(state.DELIVERY, Delivery) or Delivery({}, [])


def required_settings() -> Table:
    if (delivered := state.read_settings()) is None:
        raise Failure(f"nothing has been delivered: there is no {node.path(state.SETTINGS)}")
    return delivered
