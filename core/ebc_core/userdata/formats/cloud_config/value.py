"""A value of a cloud-config that knows its place, so that every message can name its line.

Each accessor checks the type, and takes a value that is absent or null as empty. Messages show
keys, never values.
"""

import json
import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import KeyPath, dotted
from ebc_core.userdata.formats import yaml_reader
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context, Piece

_MOST_WARNINGS = 100
# A template with nothing to list may leave any of these in place of a list or a mapping.
_EMPTY: tuple[object, ...] = (None, "", [], {})
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True)
_FLAGS |= dict.fromkeys(("false", "no", "off", "0"), False)


class YamlDocument:
    """One part of the user data, with its text and the number of warnings about it."""

    def __init__(self, name: str, text: str, origin: Origin) -> None:
        self.name, self.text, self.origin = name, text, origin
        self.content: Any = None
        self.warnings = 0

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def digest(self) -> bytes:
        """Of what the document says, however it is laid out."""
        import hashlib  # It loads OpenSSL, and only a password needs it.

        return hashlib.sha512(
            json.dumps(self.content, sort_keys=True, default=repr).encode()
        ).digest()

    def warn(self, message: str) -> None:
        self.warnings += 1
        if self.warnings <= _MOST_WARNINGS:
            log.warn(message)
        elif self.warnings == _MOST_WARNINGS + 1:
            log.warn(f"{self.name}: there are more warnings than these {_MOST_WARNINGS}")


def parse(piece: Piece, context: Context) -> "Value":
    def warn(message: str) -> None:
        part.warn(f"{piece.name}, {message}")

    part = YamlDocument(piece.name, piece.text(), context.origin)
    try:
        part.content = yaml_reader.loads(
            part.text,
            warn=warn,
            keep_blocks=not context.origin.is_vendor_data,
            budget=context.budget,
        )
    except Failure as failure:
        raise Failure(f"{piece.name}: {failure}") from None
    return Value(part.content, part, getattr(part.content, "line", 1))


class Value:
    """`raw` is what YAML gave or, once parts have been merged, a plain dict or list of values."""

    __slots__ = ("line", "part", "path", "raw", "spelling")

    def __init__(
        self,
        raw: Any,
        part: YamlDocument,
        line: int,
        path: KeyPath = (),
        spelling: str | None = None,
    ) -> None:
        self.raw, self.part, self.line, self.path, self.spelling = raw, part, line, path, spelling

    def holding(self, raw: Any) -> "Value":
        """Another value at the same place."""
        return Value(raw, self.part, self.line, self.path)

    @property
    def is_given(self) -> bool:
        return self.raw is not None

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.raw, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.raw, list)

    @property
    def place(self) -> str:
        return f"{self.part.name}, line {self.line}"

    def error(self, predicate: str) -> Failure:
        return Failure(self._sentence(predicate))

    def warn(self, predicate: str) -> None:
        self.part.warn(self._sentence(predicate))

    def advise(self, predicate: str) -> None:
        with log.only_advice():
            self.warn(predicate)

    def note(self, predicate: str) -> None:
        """Log a remark about this value. Unlike a warning, it does not fail `check --strict`."""
        log.info(self._sentence(predicate))

    def ignore(self, reason: str) -> None:
        if self.is_given:
            self.warn(f"is ignored: {reason}")

    def _sentence(self, predicate: str) -> str:
        # Only what is surely a key is shown: a stray line with a colon in it is a key too.
        path = [
            key if isinstance(key, int) or re.fullmatch(r"[\w./-]{1,60}", key) else "..."
            for key in self.path
        ]
        return f"{self.place}: {dotted(path) or 'the document'} {predicate}"

    def text(self) -> str:
        """A number or a boolean is the text that was written."""
        if self.is_mapping:
            raise self.error("must be text, but `: ` makes it a mapping; put quotes around it")
        if self.is_list:
            raise self.error("must be text, not a list; put quotes around text that starts with [")
        if isinstance(self.raw, bytes):
            try:
                return self.raw.decode()
            except UnicodeDecodeError:
                raise self.error("must be text, not binary") from None
        return self.spelling or ("" if self.raw is None else str(self.raw))

    def comment(self) -> str:
        """The comment that follows an item of a list, if its text has no quotes around it."""
        line = "".join(self.part.lines[self.line - 1 : self.line]).lstrip(" -")
        rest = line.removeprefix(self.text())
        return rest.strip() if rest != line and re.match(r"\s+#", rest) else ""

    def binary(self) -> bytes:
        return self.raw if isinstance(self.raw, bytes) else self.text().encode(errors="replace")

    def as_flag(self) -> bool | None:
        """True or false in any of cloud-init's spellings, and None for anything else."""
        return (
            _FLAGS.get(str(self.raw).strip().lower()) if isinstance(self.raw, str | int) else None
        )

    def flag(self, default: bool = False) -> bool:
        flag = self.as_flag() if self.is_given else default
        if flag is None:
            raise self.error("must be true or false")
        return flag

    def integer(self, default: int = 0) -> int:
        if self.is_given and not re.fullmatch(r"\+?[0-9]{1,18}", self.text().strip()):
            raise self.error("must be a whole number")
        return int(self.text()) if self.is_given else default

    def choice(self, *options: str) -> str:
        """One of the options, in any letter case. The first is the default."""
        word = self.text().strip().lower() if self.is_given else options[0]
        if word not in options:
            raise self.error(f"must be one of {', '.join(options)}")
        return word

    def items(self) -> list["Value"]:
        """The items of a list, without those that are null."""
        return [item for item in self.all_items() if item.is_given]

    def all_items(self) -> list["Value"]:
        raw = self.raw
        if isinstance(raw, yaml_reader.Sequence):
            return [
                Value(item, self.part, raw.lines[n], (*self.path, n), raw.spellings.get(n))
                for n, item in enumerate(raw)
            ]
        if not self.is_list and raw not in _EMPTY:
            raise self.error("must be a list; start each item with `- `")
        return list(raw or ())

    def one_or_more(self) -> list["Value"]:
        """The items of a list, or this value alone."""
        return self.items() if self.is_list or not self.is_given else [self]

    def texts(self) -> list[str]:
        return [item.text() for item in self.one_or_more()]

    def names(self) -> list[str]:
        """Names in a list, or with commas between them."""
        names = (name.strip() for text in self.texts() for name in text.split(","))
        return list(dict.fromkeys(filter(None, names)))

    def entries(self) -> dict[str, "Value"]:
        """The entries of a mapping whose keys the user chooses."""
        raw = self.raw
        if isinstance(raw, yaml_reader.Mapping):
            return {
                key: Value(
                    item, self.part, raw.lines[key], (*self.path, key), raw.spellings.get(key)
                )
                for key, item in raw.items()
            }
        if not self.is_mapping and raw not in _EMPTY:
            raise self.error("must be a mapping; write `key: value`, with a space after the colon")
        return dict(raw or {})

    def fields(self, *known: str, top_level: Collection[str] = ()) -> "Fields":
        """The entries of a mapping with fixed keys, in which a hyphen counts as an underscore.

        An unknown key gets a warning, which says so if it is one of `top_level`.
        """
        fields = Fields(self)
        for key, value in self.entries().items():
            name = key.replace("-", "_")
            if name in fields and value.raw != fields[name].raw:
                raise value.error(f"was already given at line {fields[name].line}; keep one")
            if name in known:
                fields[name] = value
            elif name in top_level:
                value.warn("is ignored here; it belongs at the top level, with no indentation")
            else:
                value.warn_unknown(known)
        return fields

    def warn_unknown(self, known: Collection[str]) -> None:
        import difflib

        from ebc_core.logins.keys import MISPLACED
        from ebc_core.userdata.formats.cloud_config import near_misses

        if (name := near_misses.meant(str(self.path[-1]), self.raw)) and name in known:
            self.part.origin.has_misplaced_keys = True
            self.warn(f"is unknown, so {MISPLACED}; did you mean {name}?")
            return
        word = str(self.path[-1])[:100].lower()
        is_shown = self.part.warnings < _MOST_WARNINGS
        nearest = difflib.get_close_matches(word, known, n=1, cutoff=0.5) if is_shown else []
        hint = f"did you mean {nearest[0]}?" if nearest else "remove it"
        self.warn(f"is unknown, and is ignored; {hint}")

    def as_field(self, name: str) -> "Fields":
        """Return a mapping in which this value is the only field, for a key's short form."""
        fields = Fields(self)
        fields[name] = self
        return fields


class Fields(dict[str, Value]):
    """A field that is absent is a null value at the line of the mapping."""

    def __init__(self, whole: Value) -> None:
        self.whole = whole
        # For a whole document, every key that it may have.
        self.known: frozenset[str] = frozenset()

    def __missing__(self, name: str) -> Value:
        return Value(None, self.whole.part, self.whole.line, (*self.whole.path, name))

    def first(self, *spellings: str) -> Value:
        """The first of these fields that is given."""
        given = [self[name] for name in spellings if self[name].is_given]
        for other in given[1:]:
            if other.raw != given[0].raw:
                other.ignore(f"{given[0].path[-1]} is set too, at line {given[0].line}")
        return given[0] if given else self[spellings[0]]

    def required(self, name: str) -> Value:
        if self[name].raw in (None, ""):
            raise self.whole.error(f"has no {name}; check the indentation, and each `- `")
        return self[name]
