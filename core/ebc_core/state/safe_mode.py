"""The access that a gather saves for safe mode."""

from typing import Any

from msgspec import Struct


class SavedAccess(Struct):
    """access.json, which every gather writes where the image has turned safe mode on."""

    machine: dict[str, str]
    layers: dict[str, dict[str, Any]]  # What gives access in each provider's settings, by its name.
    missing: list[str] = []  # The providers that failed, and of which no earlier answer is known.
    user_data: list[str] = []  # The providers that are neither the image's nor of facts.
