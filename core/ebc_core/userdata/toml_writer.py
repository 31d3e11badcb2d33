"""Writing TOML."""

import tomllib

import toml

from ebc_core.runtime.errors import Failure
from ebc_core.userdata.tree import Table, quote


def dumps(document: Table) -> str:
    """TOML that reads back as exactly `document`."""
    encoder: toml.TomlEncoder[Table] = toml.TomlEncoder()
    encoder.dump_funcs[str] = quote  # The library's own corrupts control characters.
    try:
        text = toml.dumps(document, encoder)
        if tomllib.loads(text) == document:
            return text
    except (ValueError, TypeError, LookupError):
        pass
    raise Failure("these settings cannot be written as TOML without change; use --format json")
