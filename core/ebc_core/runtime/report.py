"""The shapes in which commands print reports."""

import json
import time
from collections.abc import Sequence

from ebc_core.runtime import log


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def columns(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    rows = [list(map(_cell, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cell(text: str) -> str:
    return log.printable(text).replace("\n", "\\x0a").replace("\t", "\\x09")


def timestamp(seconds: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
