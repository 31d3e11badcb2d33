"""A settings tree: its keys as people write them, and the values that it may hold."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure

Table = dict[str, Any]
KeyPath = tuple[str | int, ...]

_INFINITY = float("inf")


class InvalidSetting(Failure):
    """A failure that also says which keys are at fault, so that their layers can be named."""

    def __init__(self, message: str, *paths: KeyPath) -> None:
        super().__init__(message)
        self.paths = paths


def quote(text: str) -> str:
    """A TOML basic string."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def dotted(path: Sequence[str | int]) -> str:
    """A key as TOML spells it, with [N] for a place in an array."""
    text = ""
    for part in path:
        if isinstance(part, int):
            text += f"[{part}]"
        else:
            text += "." + (part if re.fullmatch(r"[A-Za-z0-9_-]+", part) else quote(part))
    return text.removeprefix(".")


def suggestion(word: str, known: Iterable[str], noun: str = "keys") -> str:
    import difflib

    by_folded = {key.lower(): key for key in sorted(known)}
    near = difflib.get_close_matches(word[:100].lower(), by_folded, n=1)
    if near:
        return f"did you mean {by_folded[near[0]]}?"
    return f"known {noun}: {', '.join(by_folded.values())}"


def clean_path(path: str) -> str:
    """One spelling for a path. `..` stays, since its meaning depends on links."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    return "/" * path.startswith("/") + "/".join(parts)


def lookup(table: Any, *path: str) -> Any:
    """The value at a path, or None."""
    for key in path:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def nested(path: Sequence[str], value: Any) -> Table:
    """A table that holds only this value, at this path."""
    return {path[0]: nested(path[1:], value) if path[1:] else value}


def to_json_value(value: Any, path: KeyPath = ("settings",)) -> Any:
    """The value as any JSON reader can take it: dates become text, and the rest is checked."""
    if isinstance(value, dict | list) and len(path) > limits.NESTING:
        raise Failure(f"{dotted(path[:3])}...: {limits.TOO_DEEP}")
    if isinstance(value, dict):
        return {
            to_json_value(key, path): to_json_value(item, (*path, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [to_json_value(item, (*path, index)) for index, item in enumerate(value)]
    if isinstance(value, str):
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise Failure(f"{dotted(path)} holds half of a surrogate pair, which is not text")
    elif isinstance(value, float):
        if not -_INFINITY < value < _INFINITY:
            raise Failure(f"{dotted(path)} is nan or inf, which JSON cannot hold; quote it")
    elif isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise Failure(f"{dotted(path)} does not fit in 64 bits; quote it")
    elif value is not None:
        return value.isoformat()
    return value
