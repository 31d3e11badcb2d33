"""JSON: an Ignition config, or `{"settings": ...}` as Terraform's `jsonencode` gives it."""

from collections.abc import Sequence
from typing import Any

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, dotted, lookup, to_json_value
from ebc_core.userdata.formats import foreign, json_reader
from ebc_core.userdata.formats.ignition import config, reader
from ebc_core.userdata.pieces import Context, Item, Piece

_BUTANE: Table = {}  # What parsing gives for a Butane config, which may be written as JSON.


def read(piece: Piece, context: Context) -> Sequence[Item]:
    parsed = foreign.parse_or_identify(piece, _parse)
    if parsed is _BUTANE:
        from ebc_core.userdata.formats.butane import reader as butane  # YAML is slow to load.

        return butane.read(piece, context)
    if not isinstance(parsed, config.Config):
        return [] if parsed is None else [context.part(piece, parsed)]
    return reader.items(parsed, piece, context)


def _parse(text: str, source: str) -> config.Config | Table | None:
    document = to_json_value(json_reader.loads(text), ())
    has_own_version = lookup(document, "ignition", "version")
    if document.get("variant") in ("fcos", "flatcar") and not (
        has_own_version or "settings" in document
    ):
        return _BUTANE
    if "settings" not in document or "ignition" in document:
        return config.parse(document, source, text)
    if not isinstance(document["settings"], dict):
        raise Failure("`settings` must be an object")
    if others := ", ".join(dotted([key]) for key in list(document)[:10] if key != "settings"):
        log.warn(f"{source}: ignoring {others}: only what is under `settings` is used")
    settings: Table = _without_nulls(document["settings"])
    return settings


def _without_nulls(value: Any) -> Any:
    """Terraform writes null for an attribute that is not set."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value
