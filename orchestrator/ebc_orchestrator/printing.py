"""What `show` prints."""

import tomllib
from collections.abc import Sequence
from typing import Any

from ebc_core.runtime import report
from ebc_core.runtime.errors import Failure
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, dotted, lookup
from ebc_orchestrator import explain


def find(settings: Table, key: str) -> tuple[str, ...]:
    """The path that a KEY argument names. `settings.` and the quotes of a part are optional."""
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


def plain(settings: Table, path: tuple[str, ...], as_toml: bool) -> str:
    """JSON gives the value alone. TOML gives a document that works as user data."""
    value: Any = lookup(settings, *path)
    if not as_toml:
        return report.as_json(value)
    from ebc_core.settings import toml_writer

    for key in reversed(path):
        value = {key: value}
    return toml_writer.dumps({"settings": value}).rstrip("\n")


def explained(layers: Sequence[Layer], path: tuple[str, ...], reveal: bool, as_json: bool) -> str:
    found = explain.origins(layers, path, reveal)
    return report.as_json(explain.as_data(found)) if as_json else explain.as_text(layers, found)
