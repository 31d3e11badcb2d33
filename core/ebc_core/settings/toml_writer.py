"""Writing TOML. Nothing else needs the `toml` package, so an image may go without it."""

import importlib.util
import os
import re
import tomllib
from typing import Any

from ebc_core.runtime.errors import Failure, missing_library
from ebc_core.settings.tree import Table, dotted, quote


def absence() -> Failure | None:
    """What to tell the user if the package is not installed."""
    found = importlib.util.find_spec("toml")
    return None if found else missing_library("writing TOML", "toml", extra=None)


def dumps(document: Table) -> str:
    """TOML that reads back as exactly `document`."""
    try:
        import toml
    except ImportError:
        raise missing_library("writing TOML", "toml", extra=None) from None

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
    raise Failure("these settings cannot be written as TOML without change; use --format json")
