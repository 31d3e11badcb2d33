"""The access that a gather saves for safe mode."""

from contextlib import suppress
from typing import Any

from msgspec import Struct

from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_core.state.instance import machine


class SavedAccess(Struct):
    """access.json, which every gather writes where the image has turned safe mode on."""

    machine: dict[str, str]
    layers: dict[str, dict[str, Any]]  # What gives access in each provider's settings, by its name.
    missing: list[str] = []  # The providers that failed, and of which no earlier answer is known.
    user_data: list[str] = []  # The providers that are neither the image's nor of facts.


def saved_on_this_machine() -> SavedAccess:
    """Return the saved access. It has no layers if it is missing, damaged or another machine's."""
    with suppress(Failure):
        if (saved := state.read_struct(state.ACCESS, SavedAccess)) and saved.machine == machine():
            return saved
    return SavedAccess({}, {})
