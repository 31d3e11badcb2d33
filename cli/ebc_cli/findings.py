"""The errors and warnings of `check`, and the file and line that each is about."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ebc_core.schema.validation import layers_that_set
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import InvalidSetting
from ebc_core.userdata.parts import Part

# How the decoder and `Places` go on after the name of a file.
_PLACE = re.compile(
    r"(?:, MIME part (\d+) \([^()]*\))*"
    r"(?:(?:, |: |: (?:TOML|JSON|YAML) error at )line (\d+))?"
)


class Finding(NamedTuple):
    file: str | None
    part: int | None  # The number of a MIME part. The line then counts from the part's start.
    line: int | None
    message: str  # Whole, with the place.


class Places:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._layers = [Layer(part.name, "", part.settings) for part in parts]
        self._parts = {part.name: part for part in parts}

    def before(self, fault: InvalidSetting) -> str:
        """Return the message, with the documents and lines that set its keys in front."""
        places: dict[str, str] = {}
        for path in fault.paths:
            for name in reversed(layers_that_set(path, self._layers)):
                line = self._parts[name].line_of(path)
                places.setdefault(name, f"{name}, line {line}" if line else name)
        if str(fault).startswith(tuple(f"{name}, " for name in places)):  # It has its place.
            return str(fault)
        return ": ".join(filter(None, [" and ".join(places.values()), str(fault)]))


def in_order(messages: Iterable[str], files: list[str]) -> list[Finding]:
    """Sort the messages by file and line. One that is about no file in particular comes last."""
    found = [_parse(message, files) for message in dict.fromkeys(messages)]
    order = {name: number for number, name in enumerate([*files, None])}
    return sorted(found, key=lambda each: (order[each.file], each.part or 0, each.line or 0))


def _parse(message: str, files: list[str]) -> Finding:
    named = (name for name in files if message.startswith((f"{name}:", f"{name},", f"{name} and")))
    if (file := max(named, key=len, default=None)) is None:
        return Finding(None, None, None, message)
    place = _PLACE.match(message, len(file))
    assert place
    part, line = (int(number) if number else None for number in place.groups())
    return Finding(file, part, line, message)
