"""Validation, the same at boot and on a workstation."""

import itertools
import sys
from collections.abc import Sequence

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata import limits
from ebc_core.userdata.merge import lost_additions, merge
from ebc_core.userdata.settings_json import Layer
from ebc_core.userdata.tree import InvalidSetting, KeyPath, Table, dotted, lookup

OUR_TABLES = ("provision", "cluster")
ACTED_ON = ("motd", "network", "kernel", *OUR_TABLES)
_FLAT_MAPS = (("kernel", "sysctl"), ("kubernetes", "node-labels"), ("kubernetes", "node-taints"))


def load_files(names: Sequence[str], fetch: bool = False) -> tuple[list[tuple[str, bytes]], Table]:
    """Files named on a command line, "-" for stdin: each name and content, and valid settings."""
    from ebc_core.userdata.decode import decode
    from ebc_core.userdata.passed_on import near_misses

    inputs = [_read(name) for name in names]
    layers = [Layer(name, name, decode(data, name, fetch) or {}) for name, data in inputs]
    settings = validated(layers)
    for warning in near_misses(settings):
        log.warn(warning)
    return inputs, settings


def _read(name: str) -> tuple[str, bytes]:
    if name == "-":
        if sys.stdin is None:
            raise Failure("stdin is closed; name a file, or pipe the user data to stdin")
        return "stdin", sys.stdin.buffer.read(limits.USER_DATA + 1)
    data = limits.read_file(name)
    if data is None:
        raise Failure(f"{name}: there is no such file")
    return name, data


def validated(layers: Sequence[Layer]) -> Table:
    """The merged settings, once they are known to be usable."""
    for layer in layers:
        for warning in warnings(layer.settings):
            log.warn(f"{layer.name}: {warning}")
    for number, warning in lost_additions(layer.settings for layer in layers):
        log.warn(f"{layers[number].name}: {warning}")
    merged = merge(layer.settings for layer in layers)
    if any(key in merged for key in ACTED_ON):
        from ebc_core.userdata.schema.host import host_warnings
        from ebc_core.userdata.schema.settings import parse

        try:
            parsed = parse(merged)
        except InvalidSetting as invalid:
            at_fault = {name for path in invalid.paths for name in _layers_that_set(path, layers)}
            names = ", ".join(layer.name for layer in layers if layer.name in at_fault)
            raise InvalidSetting(f"{names}: {invalid}", *invalid.paths) from None
        for warning in host_warnings(parsed.network, parsed.kernel):
            log.warn(warning)
    return merged


def _layers_that_set(path: KeyPath, layers: Sequence[Layer]) -> list[str]:
    """The layer whose value won or, for a table, every layer that adds to it."""
    keys = [str(key) for key in itertools.takewhile(lambda key: isinstance(key, str), path[1:])]
    names: list[str] = []
    for layer in reversed(layers):
        value = lookup(layer.settings, *keys)
        if isinstance(value, dict):
            names.append(layer.name)
        elif value is not None:
            return names or [layer.name]
    return names or _layers_that_set(path[: len(keys)], layers)


def warnings(settings: Table) -> list[str]:
    """Valid TOML that probably does not say what its author meant."""
    found = []
    for path in _FLAT_MAPS:
        table = lookup(settings, *path)
        for key, value in table.items() if isinstance(table, dict) else ():
            name = key
            while isinstance(value, dict) and value:
                part, value = next(iter(value.items()))
                name += f".{part}"
            if name != key:
                found.append(
                    f"{dotted(('settings', *path, key))} is a table; "
                    f"put quotes around a key that holds dots: {dotted([name])} = ..."
                )
    for kind in ("files", "directories"):
        table = lookup(settings, "provision", kind)
        for key, entry in table.items() if isinstance(table, dict) else ():
            if (mode := lookup(entry, "mode")) in (400, 440, 444, 500):
                place = dotted(("settings", "provision", kind, key, "mode"))
                found.append(f"{place} is decimal, and means {mode:04o}; did you mean 0o{mode}?")
    if "settings" in settings:
        found.append("settings.settings exists; under [settings], keys need no `settings.` prefix")
    return found
