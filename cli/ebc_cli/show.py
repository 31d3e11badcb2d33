"""What `show` prints."""

import tomllib
from collections.abc import Sequence
from typing import Any

from ebc_cli import explain, masking
from ebc_core import state
from ebc_core.runtime import log, report
from ebc_core.runtime.errors import Failure
from ebc_core.schema.validation import validated
from ebc_core.settings import toml_writer
from ebc_core.settings.by_name import without_withdrawn
from ebc_core.settings.merge import merge
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, dotted, lookup
from ebc_core.state.delivered import read_delivery, required_settings
from ebc_orchestrator import gather
from ebc_orchestrator.discover import Choice, discover


def gathered_settings(choice: Choice) -> tuple[Table, list[Layer]]:
    layers = gather.layers(gather.run_all(discover(choice)))
    return validated(layers), layers


def delivered_settings(with_layers: bool) -> tuple[Table, list[Layer]]:
    return required_settings(), delivered_layers() if with_layers else []


def delivered_layers() -> list[Layer]:
    """Return the layers that made settings.json, or else that file as the only layer."""
    settings, delivery = required_settings(), read_delivery()
    tables = delivery.tables()
    merged = without_withdrawn(merge(tables)), merge(tables, keep_rivals=True)
    if settings in merged and not delivery.is_edited:
        return [Layer(each.name, each.desc, each.settings, each.parts) for each in delivery.layers]
    log.warn("settings.json is not what the last run delivered, so its origins are unknown")
    return [Layer("settings.json", state.SETTINGS, settings)]


def render(
    settings: Table, layers: Sequence[Layer] | None, key: str, form: str | None, reveal: bool
) -> str:
    """Return what to print.

    With layers it is an explanation; otherwise JSON gives the value, and TOML a whole document.
    """
    if layers and without_withdrawn(merged := merge(each.settings for each in layers)) == settings:
        settings = merged  # So that the layer which withdrew an entry is named.
    path = _find(settings, key)
    if layers is not None:
        found = explain.origins(settings, layers, path, reveal)
        if form == "json":
            return report.as_json(explain.as_data(found))
        return explain.as_text(layers, found)
    value: Any = lookup(settings, *path)
    if not reveal and (hidden := masking.masked(path, value)) != value:
        log.info("secrets are hidden on a terminal; to see them, add --reveal")
        value, path = hidden, tuple(map(masking.masked_key, path))
    if form != "toml":
        return report.as_json(value)
    for name in reversed(path):
        value = {name: value}
    return toml_writer.dumps({"settings": value}).rstrip("\n")


def _find(settings: Table, key: str) -> tuple[str, ...]:
    """Return the path that a KEY argument names.

    `settings.` and the quotes of a part are optional.
    """
    parts: list[str] = []
    try:
        parsed = tomllib.loads(f"{key} = 0")
        while isinstance(parsed, dict):
            part, parsed = next(iter(parsed.items()))
            parts.append(part)
    except (tomllib.TOMLDecodeError, StopIteration):
        parts = key.split(".") if key else []
    if parts[:1] == ["settings"]:
        del parts[0]
    path: tuple[str, ...] = ()
    while parts:
        # The shell eats quotes, so a key that holds dots arrives in pieces.
        names = (".".join(parts[:n]) for n in range(1, len(parts) + 1))
        for used, name in enumerate(names, 1):
            if lookup(settings, *path, name) is not None:
                path, parts = (*path, name), parts[used:]
                break
        else:
            raise Failure(f"{dotted(('settings', *path, *parts))} is not set")
    return path
