"""User data in files that are named on a command line."""

import os
import sys
from collections.abc import Callable, Sequence

from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.passed_on import near_misses
from ebc_core.schema.validation import validated
from ebc_core.settings.merge import merge
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table
from ebc_core.userdata import hand_over
from ebc_core.userdata.decode import decode
from ebc_core.userdata.origin import Facts, Origin


def load_files(
    names: Sequence[str], fetch: bool = False, origin: Origin | None = None
) -> tuple[list[tuple[str, bytes]], Table]:
    """Files named on a command line, "-" for stdin: each name and content, and valid settings."""
    origin = origin or Origin()
    inputs, layers = read_layers(names, fetch, origin)
    origin.mention_stand_ins()
    settings = validated(layers)
    for warning in near_misses(settings):
        log.warn(warning)
    return inputs, settings


def read_layers(
    names: Sequence[str],
    fetch: bool,
    origin: Origin,
    takes: Callable[[str, bytes], bool] = lambda name, data: False,
) -> tuple[list[tuple[str, bytes]], list[Layer]]:
    """Return each file's content and its layer, but for those that the caller `takes` itself.

    A template gets the facts that the files before it give in `settings.platform`.
    """
    inputs: list[tuple[str, bytes]] = []
    layers: list[Layer] = []

    def facts() -> Facts:
        tables = [{"platform": known().platform}, *(layer.settings for layer in layers)]
        platform = merge(tables)["platform"]
        return Facts(platform if isinstance(platform, dict) else {}, {})

    known, origin.facts = origin.facts, facts
    for given in names:
        earlier = len(origin.parts)
        try:
            name, data = _read(given)
            if takes(name, data):
                continue
            hand_over.note({name: data}, origin)
            settings = decode(data, name, fetch, origin, _folder(given, origin)) or {}
        except (Failure, OSError) as error:
            if not origin.finds_all_errors:
                raise
            origin.errors.append(Failure(describe_error(error)))
        else:
            inputs.append(
                (name, origin.as_ignition[name] if name in origin.with_local_files else data)
            )
            layers.append(Layer(name, name, settings, origin.parts_since(earlier, name)))
    return inputs, layers


def _folder(name: str, origin: Origin) -> str | None:
    """Return the folder of a Butane config's local files. Those of stdin are in the current one."""
    is_workstation = origin.uses_examples
    return (origin.files_dir or os.path.dirname(name) or ".") if is_workstation else None


def _read(name: str) -> tuple[str, bytes]:
    if name == "-":
        if sys.stdin is None:
            raise Failure("stdin is closed; name a file, or pipe the user data to stdin")
        return "stdin", sys.stdin.buffer.read(limits.USER_DATA + 1)
    data = limits.read_file(name)
    if data is None:
        raise Failure(f"{name}: there is no such file")
    return name, data
