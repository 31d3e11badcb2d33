"""SettingsJson: what a provider prints."""

import json
from typing import NamedTuple

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, to_json_value

_SHAPE = 'expected {"json": {...}, "desc": "..."}, or nothing; logs belong on stderr'


class Layer(NamedTuple):
    """One provider's or one file's settings."""

    name: str
    desc: str
    settings: Table


def dumps(settings: Table, desc: str) -> str:
    return json.dumps({"json": settings, "desc": desc}, ensure_ascii=False)


def loads(name: str, output: bytes) -> Layer | None:
    """A provider's stdout as a layer, or None when it is blank."""
    if not output.strip():
        return None
    try:
        document = json.loads(output)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise Failure(f"its output is not JSON ({place}): {_SHAPE}") from None
    except ValueError:
        raise Failure(f"its output is not JSON in UTF-8: {_SHAPE}") from None
    except RecursionError:
        raise Failure(limits.TOO_DEEP) from None
    if not isinstance(document, dict) or not isinstance(document.get("json"), dict):
        raise Failure(f'its output has no "json" object: {_SHAPE}')
    desc = document.get("desc", name)
    if not isinstance(desc, str):
        raise Failure(f'its "desc" is not a string: {_SHAPE}')
    return Layer(name, to_json_value(desc, ("desc",)), to_json_value(document["json"]))
