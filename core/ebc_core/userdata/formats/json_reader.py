"""Reading JSON that a person may have typed. Messages show keys, never values."""

import json
import re
from typing import Any

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import quote


def loads(text: str | bytes) -> Any:
    if isinstance(text, str) and _excess(text):
        without_strings = re.sub(r'"[^"]*"', "", re.sub(r"\\.", "", text))
        if excess := _excess(without_strings):
            raise Failure(excess)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise Failure(
            f"JSON error at line {error.lineno}, column {error.colno}: {error.msg.lower()}; "
            "JSON needs straight double quotes, and allows no comments or trailing commas"
        ) from None
    except RecursionError:
        raise Failure(limits.TOO_DEEP) from None
    except ValueError:
        raise Failure("this is not JSON in UTF-8, or a number in it is too long") from None


def _excess(text: str) -> str | None:
    if text.count("{") + text.count("[") > limits.TABLES:
        return limits.TOO_MANY_TABLES
    return limits.TOO_MANY_VALUES if text.count(",") >= limits.VALUES else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table and table[key] != value:
            raise Failure(f"the JSON key {quote(key[:100])} is given twice in one object; keep one")
        table.setdefault(key, value)
    return table
