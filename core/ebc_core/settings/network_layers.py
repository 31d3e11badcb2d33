"""Telling which layer gave each network entry. A fault in the platform's is only a warning."""

from collections.abc import Iterable

from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table

WIRED_KINDS = ("ethernets", "bonds", "vlans", "bridges")
OTHER_KINDS = (
    *("wifis", "modems", "tunnels", "vrfs"),
    *("dummy-devices", "virtual-ethernets", "nm-devices"),
)
KINDS = (*WIRED_KINDS, *OTHER_KINDS)


def keys(settings: Table) -> set[str]:
    return {key for kind in KINDS for key, _ in entries(settings, "provision", "network", kind)}


def is_the_platforms(layer: Table) -> bool:
    return isinstance(layer.get("platform"), dict)


def keys_of_the_platform(layers: Iterable[Table]) -> set[str]:
    """The entries that only the layers with a platform's facts mention."""
    found: dict[bool, set[str]] = {True: set(), False: set()}
    for layer in layers:
        found[is_the_platforms(layer)] |= keys(layer)
    return found[True] - found[False]
