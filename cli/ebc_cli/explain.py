"""`show --explain`: for each key, who set it and whom they overrode."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ebc_cli.masking import masked, masked_key
from ebc_core.runtime import log, report
from ebc_core.settings import by_name
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, dotted

_WIDEST = 64


class LayerValue(NamedTuple):
    provider: str
    value: Any
    part: str | None = None  # The drop-in file, MIME part or the like, within the provider's data.

    def source(self) -> str:
        return f"{self.provider} ({self.part})" if self.part else self.provider

    def as_data(self) -> dict[str, Any]:
        found = {"provider": self.provider, "value": self.value}
        return found | {"part": self.part} if self.part else found


class Origin(NamedTuple):
    path: tuple[str, ...]
    winner: LayerValue
    overridden: list[LayerValue]  # Latest first.


def origins(
    merged: Table, layers: Sequence[Layer], under: tuple[str, ...], reveal: bool
) -> list[Origin]:
    values = [LayerValue(layer.name, layer.settings) for layer in layers]
    found = [o for o in _walk((), merged, values) if o.path and o.path[: len(under)] == under]
    if inside := {layer.name: _by_part(layer) for layer in layers if layer.parts}:
        found = [_with_parts(origin, inside) for origin in found]
    found.sort(key=lambda origin: (origin.path[:-1], origin.path))
    return found if reveal else list(map(_hide, found))


def _by_part(layer: Layer) -> dict[tuple[str, ...], Origin]:
    values = [LayerValue(layer.name, part, name) for name, part in layer.parts.items()]
    return {origin.path: origin for origin in _walk((), layer.settings, values)}


def _with_parts(origin: Origin, inside: dict[str, dict[tuple[str, ...], Origin]]) -> Origin:
    """Trace each provider's value to the part that gave it, and to the parts that this overrode."""
    values = []
    for given in (origin.winner, *origin.overridden):
        own = inside.get(given.provider, {})
        if exact := own.get(origin.path):
            values += [given._replace(part=exact.winner.part), *exact.overridden]
        else:  # An item of a list, which a later layer has turned into a table.
            whole = own.get(origin.path[:-1])
            values.append(given._replace(part=whole.winner.part) if whole else given)
    return Origin(origin.path, values[0], values[1:])


def _walk(path: tuple[str, ...], value: Any, values: list[LayerValue]) -> Iterator[Origin]:
    if not (isinstance(value, dict) and value):
        if values:
            yield Origin(path, values[-1]._replace(value=value), values[-2::-1])
        return
    by_key: dict[str, list[LayerValue]] = {key: [] for key in value}
    for given in values:
        if isinstance(given.value, list) and by_name.is_set(path):
            given = given._replace(value=by_name.as_table(given.value))
        if isinstance(given.value, dict):
            for key, item in given.value.items():
                if key in by_key and item is not None:
                    by_key[key].append(LayerValue(given.provider, item, given.part))
        else:  # A plain value that this table replaced: shown once, under its first key.
            by_key[next(iter(value))].append(given)
    for key, item in value.items():
        yield from _walk((*path, key), item, by_key[key])


def _hide(origin: Origin) -> Origin:
    winner, *overridden = (
        given._replace(value=masked(origin.path, given.value))
        for given in (origin.winner, *origin.overridden)
    )
    return Origin(tuple(map(masked_key, origin.path)), winner, overridden)


def as_data(found: Sequence[Origin]) -> list[dict[str, Any]]:
    return [
        {
            "key": dotted(origin.path),
            **origin.winner.as_data(),
            "overrides": [given.as_data() for given in origin.overridden],
        }
        for origin in found
    ]


def as_text(layers: Sequence[Layer], found: Sequence[Origin]) -> str:
    if not found:
        return "# No provider has any settings."
    legend = report.columns([(layer.name, layer.desc) for layer in layers], "#   ")
    return "\n".join(["# Later layers win:", legend, as_commented_toml(found)])


def as_commented_toml(found: Sequence[Origin]) -> str:
    """Return the keys laid out as TOML, with their origins as comments."""
    rows: list[tuple[str, str]] = []
    for table, group in itertools.groupby(found, key=lambda origin: origin.path[:-1]):
        rows += [("", ""), (f"[{dotted(('settings', *table))}]", "")]
        for origin in group:
            key = dotted(origin.path[-1:])
            rows.append(
                (f"{key} = {_show(origin.winner.value)}", _one_line(origin.winner.source()))
            )
            rows += [
                ("", f"  overrides {_one_line(c.source())}: {_brief(c.value)}")
                for c in origin.overridden
            ]
    width = max((len(text) for text, note in rows if note and len(text) <= _WIDEST), default=0)
    return "\n".join(f"{text:<{width}}  # {note}" if note else text for text, note in rows)


def _one_line(name: str) -> str:
    return report.columns([[name]])


def _show(value: Any) -> str:
    return log.printable_document(json.dumps(value, ensure_ascii=False, separators=(", ", " = ")))


def _brief(value: Any) -> str:
    text = _show(value)
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 3]}..."
