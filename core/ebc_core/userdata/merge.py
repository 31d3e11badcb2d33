"""Layering settings: tables merge key by key, the rest is replaced whole, null is skipped."""

from collections.abc import Iterable

from ebc_core.userdata.tree import Table


def merge(layers: Iterable[Table]) -> Table:
    """Later layers win. No layer is changed."""
    merged: Table = {}
    for layer in layers:
        _overlay(merged, layer)
    return merged


def _overlay(base: Table, layer: Table) -> None:
    for key, value in layer.items():
        if isinstance(value, dict):
            if not isinstance(base.get(key), dict):
                base[key] = {}
            _overlay(base[key], value)
        elif value is not None:
            base[key] = value
