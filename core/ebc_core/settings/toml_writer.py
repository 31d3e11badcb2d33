"""Writing TOML, on the package `toml`. An image may go without that, and so without this."""

import importlib
import json
import os
import re
import tomllib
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
    """Return TOML that reads back as exactly `document`, laid out for a person to keep."""
    require()
    import toml

    # The library corrupts control characters and nested arrays, and parts a table from those in
    # it. So it gets a flat list of tables, with a numbered stand-in for each header and each line.
    prefix, texts, flat = os.urandom(8).hex(), list[str](), dict[str, Any]()

    def stand_in(text: str) -> str:
        texts.append(text)
        return f"{prefix}{len(texts) - 1}"

    def add(table: Table, path: tuple[str, ...]) -> None:
        inner = {key: value for key, value in table.items() if isinstance(value, dict)}
        lines = {stand_in(_assignment(k, v, path)): 0 for k, v in table.items() if k not in inner}
        if not path:
            flat.update(lines)
        elif lines or not inner:
            flat[stand_in(dotted(path))] = lines
        for key, value in inner.items():
            add(value, (*path, key))

    add(document, ())
    text = re.sub(rf"{prefix}(\d+)(?: = 0)?", lambda found: texts[int(found[1])], toml.dumps(flat))
    if tomllib.loads(text) != document:
        raise Failure(_NOT_TOML)
    return text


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
    """Return a TOML string, in the form that needs the fewest escapes.

    TOML drops a line break after the opening quotes.
    """
    is_plain = log.printable(text) == text
    if "\n" not in text:
        is_literal = is_plain and "'" not in text and ('"' in text or "\\" in text)
        return f"'{text}'" if is_literal else log.printable_document(quote(text))
    if is_plain and "'''" not in text and not text.endswith("'"):
        return f"'''\n{text}'''"
    escaped = re.sub(r'"(?=""|\Z)', r'\\"', text.replace("\\", "\\\\")).replace("\r", "\\r")
    return f'"""\n{log.printable_document(escaped)}"""'
