"""Reading YAML with syntax errors, block by block. What may belong to another block is left out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ebc_core.logins.keys import START
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.formats import yaml_reader
from ebc_core.userdata.formats.cloud_config.near_misses import names_keys
from ebc_core.userdata.salvage import yaml_typos
from ebc_core.userdata.salvage.yaml_typos import indent_of

_KEY = r"""["']?([\w-]++)["']?[ \t]*+:(?!\S)"""
_DEEPEST = 5
_MOST_OPENINGS = 100  # Each costs a search through the rest of the text.
# The start of a here-document, or of a quoted value that its line does not close.
_OPENING = r"""<<-? ?['"]?(\w++)|(?:^[ -]*+|: ++)(?:(")(?:[^"\\\n]|\\.)*+\\?|(')(?:[^'\n]|'')*+)$"""


def key_of(block: str) -> str:
    return found[1] if (found := re.match(_KEY, block)) else ""


def top_level_blocks(text: str) -> Iterator[str]:
    """Split at each key without indentation, unless it lies in a here-document or in quotes."""
    start, text_until, openings = None, 0, 0
    for found in re.finditer(rf"(?m)^(?={_KEY}|\{{%)|{_OPENING}", text):
        if found.start() < text_until:
            continue
        if not found[0]:
            if start is not None:
                yield text[start : found.start()]
            start = found.start()
            continue
        if (openings := openings + 1) > _MOST_OPENINGS:
            break
        word, quote = found[2], found[3] or found[4]
        odd = rf"[^{quote}\n]*+(?:{quote}[^{quote}\n]*+{quote}[^{quote}\n]*+)*+{quote}[ \t]*+"
        closing = re.compile(rf"(?m)^[ \t]*+{word}\b" if word else rf"(?m)^(?![ \t]*#){odd}$")
        if end := closing.search(text, found.end()):
            text_until = end.end()
    else:
        if start is not None:
            yield text[start:]


class Reader:
    def __init__(self) -> None:
        self._budget = Budget()  # For all attempts together.

    def whole(self, text: str) -> Any:
        """Parse a text, and give each number as it was written. A repeated key is refused."""
        self._budget.charge(len(text) + 1024, "")
        return _as_written(yaml_reader.loads(text, budget=self._budget))

    def readable(self, text: str, depth: int = 0) -> Any:
        """Return a list's items or a mapping's entries that can be read, or None."""
        with suppress(Failure):
            return self.whole(text)
        lines = [line for line in text.split("\n") if line.strip()[:1] not in ("", "#")]
        if depth > _DEEPEST or not lines or self._budget.is_spent():
            return None
        indent = indent_of(lines[0])
        if re.match(r" *- ", lines[0]):
            marker = rf" {{{indent}}}- " + ("" if yaml_typos.is_key(lines[0]) else f"(?!{START})")
            items = (each.replace("-", " ", 1) for each in _split(lines, marker))
            return [x for each in items if (x := self.readable(each, depth + 1)) is not None]
        if not re.match(rf" *{_KEY}", lines[0]):
            return None
        first = key_of(lines[0].lstrip())
        is_login = first == "name" or (not depth and names_keys(first))
        if is_login and (fields := yaml_typos.fields(lines)):
            read = {key_of(each[0]): self._field(each) for each in fields}
            return read if read.get(first) else None
        entries = _split(lines, rf" {{{indent}}}{_KEY}")
        keys = [key_of(entry.lstrip()) for entry in entries]
        if len(set(keys)) < len(keys):  # Two entries of a list may have run together.
            return None
        found = {}
        for key, entry in zip(keys, entries, strict=True):
            try:
                found.update(self.whole(entry))
            except (Failure, TypeError, ValueError):
                head, _, body = entry.partition("\n")
                if not self._stays_within(key, body, indent):
                    return None
                if re.fullmatch(rf" *{_KEY}\s*(#.*)?", head):
                    found[key] = self.readable(body, depth + 1)
                elif key == "name":
                    return None
        # Without a name, an entry of a list would be the default user's.
        return found if keys.count("name") == ("name" in found) else None

    def _field(self, lines: list[str]) -> Any:
        """Return the value of one field of a user, or as much of it as can be read."""
        key = key_of(lines[0])
        value = None
        with suppress(Failure, LookupError, TypeError):
            value = self.whole("\n ".join(lines))[key]
        if names_keys(key) and (value is None or re.search(rf" -\s*{START}", str(value))):
            return yaml_typos.keys_in(lines)
        return value

    def _stays_within(self, key: str, body: str, indent: int) -> bool:
        """Tell whether a damaged entry holds nothing that may start its neighbour."""
        if key in ("users", "user", "system_info", "default_user", "write_files"):
            return True
        if re.search(r"(?m)^[\s{-]*+name\s*:|^\s*+-\s*+[\w-]++:", body):
            return False
        return all(indent_of(line) >= indent for line in body.split("\n") if line)


def _split(lines: list[str], start: str) -> list[str]:
    groups: list[list[str]] = []
    for line in lines:
        if not groups or re.match(start, line):
            groups.append([])
        groups[-1].append(line)
    return ["\n".join(group) for group in groups]


def _as_written(value: Any, spelling: str | None = None) -> Any:
    if isinstance(value, yaml_reader.Mapping):
        return {key: _as_written(x, value.spellings.get(key)) for key, x in value.items()}
    if isinstance(value, yaml_reader.Sequence):
        return [_as_written(x, value.spellings.get(n)) for n, x in enumerate(value)]
    if isinstance(value, bytes):
        return None
    is_plain = isinstance(value, bool) or spelling in (None, str(value))
    return value if is_plain else spelling
