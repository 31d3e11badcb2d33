"""Writing TOML. Only `dumps` needs the `toml` package, so an image may go without it."""

import importlib
import json
import os
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure, missing_library
from ebc_core.settings.tree import Table, dotted, quote

_NOT_TOML = "these settings cannot be written as TOML without change; use --format json"
_WIDTH = 100


def require() -> None:
    """Fail with the name of the package to install, if `dumps` cannot work."""
    try:
        importlib.import_module("toml")
    except ImportError:
        raise missing_library("writing TOML", "toml", extra=None) from None


def dumps(document: Table) -> str:
    """TOML that reads back as exactly `document`."""
    require()
    import toml

    # The library corrupts control characters. It lets us quote values ourselves, but not keys, so
    # it is given a numbered stand-in for each key.
    encoder: toml.TomlEncoder[Table] = toml.TomlEncoder()
    encoder.dump_funcs[str] = quote
    prefix = os.urandom(8).hex()
    keys: list[str] = []

    def with_stand_ins(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(with_stand_ins, value))
        if not isinstance(value, dict):
            return value
        first = len(keys)
        keys.extend(value)
        return {f"{prefix}{n}": with_stand_ins(x) for n, x in enumerate(value.values(), first)}

    try:
        text = toml.dumps(with_stand_ins(document), encoder)
        text = re.sub(rf"{prefix}(\d+)", lambda found: dotted([keys[int(found[1])]]), text)
        if tomllib.loads(text) == document:
            return text
    except (ValueError, TypeError, LookupError):
        pass
    raise Failure(_NOT_TOML)


def tidy(document: Table) -> str:
    """TOML for a person to keep: a header for each table, text on its own lines, modes in octal."""
    text = "\n\n".join(_sections(document, ())) + "\n"
    if tomllib.loads(text) != document:
        raise Failure(_NOT_TOML)
    return text


def _sections(table: Table, path: tuple[str, ...]) -> Iterator[str]:
    inner = {key: value for key, value in table.items() if isinstance(value, dict)}
    lines = [_assignment(key, value, path) for key, value in table.items() if key not in inner]
    if lines or (path and not inner):
        yield "\n".join([f"[{dotted(path)}]", *lines] if path else lines)
    for key, value in inner.items():
        yield from _sections(value, (*path, key))


def _assignment(key: str, value: Any, path: tuple[str, ...]) -> str:
    if (
        key == "mode"
        and type(value) is int
        and value >= 0
        and path[:2] == ("settings", "provision")
    ):
        return f"mode = 0o{value:03o}"
    line = f"{dotted([key])} = {_value(value)}"
    if isinstance(value, list) and (len(line) > _WIDTH or "\n" in line):
        return "\n".join([f"{dotted([key])} = [", *(f"  {_value(item)}," for item in value), "]"])
    return line


def _value(value: Any) -> str:
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        pairs = ", ".join(f"{dotted([key])} = {_value(item)}" for key, item in value.items())
        return f"{{ {pairs} }}"
    if value is None:
        raise Failure(_NOT_TOML)
    return json.dumps(value)


def _string(text: str) -> str:
    """In the form that needs the fewest escapes. TOML drops a line break after opening quotes."""
    is_plain = log.printable(text) == text
    if "\n" not in text:
        is_literal = is_plain and "'" not in text and ('"' in text or "\\" in text)
        return f"'{text}'" if is_literal else log.printable_document(quote(text))
    if is_plain and "'''" not in text and not text.endswith("'"):
        return f"'''\n{text}'''"
    escaped = re.sub(r'"(?=""|\Z)', r'\\"', text.replace("\\", "\\\\")).replace("\r", "\\r")
    return f'"""\n{log.printable_document(escaped)}"""'
