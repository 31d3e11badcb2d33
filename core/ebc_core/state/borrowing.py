"""Keeping each text of the settings in settings.json alone, since any of them may be a secret.

In version 2 of delivery.json and access.json, the string "=" stands for the text at the same place
in the settings.json beside them, and "=" with a JSON list for the text at that place. A text that
starts with "=" gets one more. A layer's parts borrow from their layer in the same way.
"""

import binascii
import json
import re
from functools import cached_property
from typing import Any

VERSION = 2
_Table = dict[str, Any]
_Path = tuple[str | int, ...]
_SHORTEST_ELSEWHERE = 8  # A shorter text at another place is likely to be chance.
# A way in must outlast a damaged settings.json, so these keep all but their secrets.
_WAY_IN = ("users", "default-user", "groups", "ssh", "network")
_SECRET_IN_WAY_IN = r"passw|passphrase|psk|private|shared|secret|host-keys|^(keys?|pin)$"


def delivery_without_texts(record: _Table, settings: _Table) -> _Table:
    lender = _Lender(settings)

    def stored(layer: _Table) -> _Table:
        own = _Lender(layer["settings"])
        return {key: value for key, value in layer.items() if key != "salvaged"} | {
            "settings": lender.lent(layer["settings"]),
            "parts": {name: own.lent(part) for name, part in layer["parts"].items()},
            "vendor": [(key, own.lent(value, tuple(key))) for key, value in layer["vendor"]],
        }

    return record | {"layers": list(map(stored, record["layers"])), "crc": _crc(record["layers"])}


def access_without_texts(record: _Table, settings: _Table) -> _Table:
    lender = _Lender(settings)
    return record | {"layers": {name: lender.lent(x) for name, x in record["layers"].items()}}


def with_texts(record: _Table, settings: _Table) -> _Table:
    """Return either record as it was before. A text that the settings have lost is left out."""
    if isinstance(layers := record["layers"], dict):
        return record | {"layers": {name: _filled(x, settings) for name, x in layers.items()}}
    for layer in layers:
        own = layer["settings"] = _filled(layer["settings"], settings)
        layer["parts"] = {name: _filled(part, own) for name, part in layer["parts"].items()}
        layer["vendor"] = [(key, _filled(x, own, tuple(key))) for key, x in layer["vendor"]]
    return record | {"is_edited": record["crc"] != _crc(layers)}


class _Lender:
    def __init__(self, table: _Table) -> None:
        self._table = table

    def lent(self, value: Any, path: _Path = ()) -> Any:
        """Return the value with a reference in place of each text that the table has."""
        if isinstance(value, dict):
            return {key: self.lent(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.lent(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        if _may_be_secret(path, value):
            if _text_at(self._table, path) == value:
                return "="
            if len(value) >= _SHORTEST_ELSEWHERE and value in self._places:
                return "=" + json.dumps(self._places[value])
        return "=" + value if value.startswith("=") else value

    @cached_property
    def _places(self) -> dict[str, _Path]:
        places: dict[str, _Path] = {}
        pending: list[tuple[_Path, Any]] = [((), self._table)]
        while pending:
            path, value = pending.pop()
            if isinstance(value, str):
                places[value] = path
            elif isinstance(value, dict | list):
                items = value.items() if isinstance(value, dict) else enumerate(value)
                pending += [((*path, key), item) for key, item in items]
        return places


def _may_be_secret(path: _Path, text: str) -> bool:
    if path[0] == "provision" and path[1:2] and path[1] in _WAY_IN:
        return "://" in text or any(re.search(_SECRET_IN_WAY_IN, str(key)) for key in path[2:])
    return path[0] != "platform" or "passw" in str(path[-1])


def _filled(value: Any, table: _Table, path: _Path = ()) -> Any:
    if isinstance(value, dict):
        items = ((key, x, _filled(x, table, (*path, key))) for key, x in value.items())
        return {key: new for key, old, new in items if new is not None or old is None}
    if isinstance(value, list):
        pairs = ((x, _filled(x, table, (*path, index))) for index, x in enumerate(value))
        return [new for old, new in pairs if new is not None or old is None]
    if not (isinstance(value, str) and value.startswith("=")):
        return value
    if value.startswith("=="):
        return value[1:]
    return _text_at(table, json.loads(value[1:]) if value[1:] else path)


def _text_at(value: Any, path: _Path) -> str | None:
    try:
        for key in path:
            value = None if isinstance(value, str) else value[key]
    except (LookupError, TypeError):
        return None
    return value if isinstance(value, str) else None


def _crc(layers: list[_Table]) -> int:
    """Return a checksum that tells when an edit of settings.json has changed a borrowed text."""
    return binascii.crc32(json.dumps([layer["settings"] for layer in layers]).encode())
