"""Reading YAML 1.1 as PyYAML's safe loader does, within our limits. Messages never show values.

PyYAML parses the text and types the scalars. The tree is built here, from its events, because its
own builder recurses without a limit, which crashes in C, and forgets lines and original spellings.
"""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import yaml

from ebc_core.runtime import limits
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import quote
from ebc_core.userdata.formats import yaml_errors

_TAG = "tag:yaml.org,2002:"
_TYPED = {_TAG + name for name in ("null", "bool", "int", "float", "binary")}
_TEXT = {_TAG + name for name in ("str", "timestamp", "value", "merge", "python/unicode")} | {"!"}
_LONGEST_NUMBER = 100  # A longer one stays text: the time to convert it would be quadratic.
_TOO_MANY_VALUES = f"this is over the limit of {limits.YAML_VALUES:,} keys and values"
# To YAML these are letters. Web pages and word processors put them in place of plain spaces.
_SPECIAL_SPACE = "[\u00a0\u1680\u2000-\u200b\u202f\u205f\u3000\ufeff]"
_CUT_LINE = r"[ -]*+(?:([\w-]++): ++|(password|plain_text_passwd|content): [^#]++(?<= ))#[^\s#]"
_COLON = re.compile(r"\s*:")
_MERGE = object()  # The key `<<`.
_NO_KEY = object()


class Mapping(dict[str, Any]):
    """A mapping, with its keys as they were written."""

    __slots__ = ("line", "lines", "spellings")

    def __init__(self, line: int = 1) -> None:
        self.line = line
        self.lines: dict[str, int] = {}  # The line of each key.
        self.spellings: dict[str, str] = {}  # Of the values that became numbers or booleans.

    def as_written(self, key: str) -> Any:
        """Like `get`, but a number or a boolean is the text that was written, such as "0644"."""
        return self.spellings.get(key, self.get(key))


class Sequence(list[Any]):
    __slots__ = ("line", "lines", "spellings")

    def __init__(self, line: int = 1) -> None:
        self.line = line
        self.lines: list[int] = []  # The line of each item.
        self.spellings: dict[int, str] = {}


def loads(
    text: str,
    *,
    all_text: bool = False,
    warn: Callable[[str], None] | None = None,
    keep_blocks: bool = False,
    budget: Budget | None = None,
) -> Any:
    """The one document in `text`, or None. Dates stay text, and `!!binary` gives bytes.

    With `all_text`, numbers and booleans stay text too. A key that is given twice is refused,
    unless there is a `warn` to be told of it: then the last one counts. With `keep_blocks`,
    it is refused even so if that would lose a list or a mapping. `warn` is also told of text that
    is lost for want of quotes. What aliases add is charged to `budget`.
    """
    if not yaml.__with_libyaml__:  # The parser in Python reads some texts otherwise, such as tabs.
        raise Failure("PyYAML was built without libyaml; install its wheel or its system package")
    if len(text) > limits.USER_DATA:
        raise Failure(limits.TOO_LARGE)
    if budget is None:
        budget = Budget()
        budget.room -= len(text)
    try:
        builder = _Builder(text, all_text, warn, keep_blocks)
        document = builder.build(budget)
    except yaml.YAMLError as error:
        raise Failure(yaml_errors.explain(error, text)) from None
    budget.room -= builder.added
    return document


class _Node:
    """A value, and what one more use of it through an alias would cost."""

    __slots__ = ("anchor", "end", "ends_in_plain_text", "height", "is_flow", "is_plain", "key",
                 "key_line", "merged", "size", "spelling", "tables", "value")  # fmt: skip

    def __init__(self, value: Any, anchor: str | None, spelling: str | None = None) -> None:
        self.value, self.anchor, self.spelling = value, anchor, spelling
        self.size = 16 + len(spelling or "")  # Even an empty value takes time to handle.
        self.tables = self.height = int(spelling is None)
        self.key: Any = _NO_KEY  # In a mapping, the key that waits for its value.
        self.key_line = 0
        self.is_plain = False  # A scalar without quotes.
        self.end: Any = None  # Where a scalar ends. In a mapping, where its last key does.
        self.is_flow = self.ends_in_plain_text = False  # A mapping in braces, and its last value.
        self.merged: list[Mapping] = []


class _Builder:
    def __init__(
        self,
        text: str,
        all_text: bool,
        warn: Callable[[str], None] | None,
        keep_blocks: bool,
    ) -> None:
        self.keep_blocks = keep_blocks
        self.loader: Any = yaml.CSafeLoader(text)
        self.all_text, self.warn = all_text, warn
        self.text = text
        self.unused_anchors: dict[str, int] = {}  # The line of each, if it is on a scalar.
        self.anchors: dict[str, _Node] = {}
        self.added = 0  # How many bytes the aliases stand for.

    @cached_property
    def lines(self) -> list[str]:
        return re.split(yaml_errors.LINE_BREAK, self.text)

    @cached_property
    def cut_lines(self) -> dict[int, str]:
        """The key on each line whose comment was probably meant as its value, or as part of it."""
        lines = enumerate(self.lines if " #" in self.text else (), 1)
        matches = ((number, re.match(_CUT_LINE, line)) for number, line in lines if " #" in line)
        return {number: found[1] or found[2] for number, found in matches if found}

    def build(self, budget: Budget) -> Any:
        documents = Sequence()
        stack, tables = [_Node(documents, None)], 0
        while event := self.loader.get_event():
            line = event.start_mark.line + 1
            if isinstance(event, yaml.ScalarEvent):
                budget.yaml_values += 1
                if budget.yaml_values > limits.YAML_VALUES:
                    raise _error(line, _TOO_MANY_VALUES)
                if not event.style and not event.value.isascii():
                    _check_spaces(event.value, line)
                node = _Node(self._scalar(event, line), event.anchor, event.value)
                node.is_plain, node.end = not event.style, event.end_mark
                if event.anchor:
                    self.unused_anchors[event.anchor] = line
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append(_open(event, line))
                _check_limits(len(stack) - 1, tables := tables + 1, line)
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                node = _close(stack.pop())
                line = node.value.line
            elif isinstance(event, yaml.AliasEvent):
                node = self._alias(event.anchor, line, budget.room)
                _check_limits(len(stack) - 1 + node.height, tables := tables + node.tables, line)
            else:
                continue
            if node.anchor:
                self.anchors[node.anchor] = node
            self._add(stack[-1], node, line)
            if len(documents) > 1 or documents == [None]:
                if documents.pop() is not None:
                    raise _error(line, "a second document starts here; remove the `---` before it")
                documents.lines.pop()
        for line in self.unused_anchors.values():
            self._advise_quotes(line, "& starts an anchor, so that word is no part of the value")
        return documents[0] if documents else None

    def _advise_quotes(self, line: int, reason: str) -> None:
        if self.warn:
            self.warn(f"line {line}: {reason}; to keep it, put quotes around the whole value")

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> Any:
        tag, text = event.tag, event.value
        if tag is None:
            if not event.implicit[0] or len(text) > _LONGEST_NUMBER:
                return text
            if text == "<<":
                return _MERGE
            tag = self.loader.resolve(yaml.ScalarNode, text, (True, False))
        if tag in _TEXT or (self.all_text and tag in _TYPED and not re.search("null|binary", tag)):
            return text
        if tag not in _TYPED:
            raise _unknown_tag(line)
        try:
            if len(text) > _LONGEST_NUMBER and tag != _TAG + "binary":
                raise ValueError
            return self.loader.yaml_constructors[tag](self.loader, yaml.ScalarNode(tag, text))
        except (yaml.YAMLError, ValueError, LookupError, OverflowError):
            if event.tag is None:
                return text  # It only looked like a number, as 0x_ does.
            raise _error(line, "the value is not what its !!tag says") from None

    def _alias(self, anchor: str | None, line: int, room: int) -> _Node:
        node = self.anchors.get(anchor or "")
        if node is None:
            raise _error(
                line,
                "this alias has no complete anchor before it; "
                "put quotes around text that starts with *",
            )
        self.unused_anchors.pop(anchor or "", None)
        self.added += node.size
        if self.added > room:
            raise _error(line, f"with its aliases expanded, {limits.TOO_LARGE}")
        return node

    def _add(self, parent: _Node, node: _Node, line: int) -> None:
        parent.size += node.size
        parent.tables += node.tables
        if node.height >= parent.height:
            parent.height = node.height + 1
        into, value = parent.value, "<<" if node.value is _MERGE else node.value
        spelling = node.spelling if isinstance(value, int | float) else None
        if isinstance(into, Sequence):
            if spelling:
                into.spellings[len(into)] = spelling
            into.append(value)
            into.lines.append(line)
        elif parent.key is _NO_KEY:
            if node.spelling is None:
                raise _error(
                    line,
                    "a list or a mapping is used as a key; fill in any {{ placeholder }}, "
                    "and put quotes around text that starts with { or [",
                )
            parent.key = _MERGE if node.value is _MERGE else node.spelling
            parent.key_line, parent.end = line, node.end
        else:
            key, parent.key = parent.key, _NO_KEY
            if key is _MERGE:
                sources: list[Any] = value if isinstance(value, list) else [value]
                if not all(isinstance(each, Mapping) for each in sources):
                    raise _error(line, "`<<` takes a mapping, or a list of mappings")
                parent.merged += reversed(sources)
                return
            if self.warn and parent.ends_in_plain_text and not self._has_colon(parent.end):
                # It is the rest of the value before it, and may be part of a password.
                self._advise_quotes(line, "inside { }, a comma ends a value, so the rest is lost")
                return
            parent.ends_in_plain_text = parent.is_flow and node.is_plain
            if node.is_plain and self.cut_lines.get(parent.key_line) == key:
                self._advise_quotes(parent.key_line, "` #` starts a comment, so the rest is lost")
            if key in into:
                self._repeated(key, into, value, parent.key_line)
            _set(into, key, value, parent.key_line, spelling)

    def _has_colon(self, key_end: Any) -> bool:
        return bool(_COLON.match(self.lines[key_end.line], key_end.column))

    def _repeated(self, key: str, into: Mapping, value: Any, line: int) -> None:
        name = f"the key {quote(key)}" if re.fullmatch(r"[\w./-]{1,60}", key) else "this key"
        reason = f"{name} was already given at line {into.lines[key]}; join the two, or keep one"
        loses_block = isinstance(into[key], list | dict) and into[key] and into[key] != value
        if self.warn is None or (loses_block and self.keep_blocks):
            raise _error(line, reason)
        self.warn(f"line {line}: {reason}")


def _check_spaces(plain: str, line: int) -> None:
    """Refuse text without quotes in which a special space was meant to indent, or to end a key."""
    if found := re.match(rf"(?:-|[\w-]+:)?({_SPECIAL_SPACE})", plain):
        raise _error(
            line,
            f"there is a no-break or other special space (U+{ord(found[1]):04X}), which YAML "
            "takes for a letter; use plain spaces, or put quotes around the text",
        )


def _open(event: yaml.CollectionStartEvent, line: int) -> _Node:
    is_mapping = isinstance(event, yaml.MappingStartEvent)
    if event.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
        raise _unknown_tag(line)
    node = _Node(Mapping(line) if is_mapping else Sequence(line), event.anchor)
    node.is_flow = bool(event.flow_style)
    return node


def _close(node: _Node) -> _Node:
    """Add what `<<` brought. The mapping's own keys win."""
    if node.merged:
        own, node.value = node.value, Mapping(node.value.line)
        for source in (*node.merged, own):
            for key, value in source.items():
                _set(node.value, key, value, source.lines[key], source.spellings.get(key))
    return node


def _set(mapping: Mapping, key: str, value: Any, line: int, spelling: str | None) -> None:
    mapping[key], mapping.lines[key] = value, line
    if spelling:
        mapping.spellings[key] = spelling
    else:
        mapping.spellings.pop(key, None)


def _check_limits(depth: int, tables: int, line: int) -> None:
    if depth > limits.NESTING:
        raise _error(line, limits.TOO_DEEP)
    if tables > limits.TABLES:
        raise _error(line, limits.TOO_MANY_TABLES)


def _unknown_tag(line: int) -> Failure:
    return _error(line, "this tag is not supported; put quotes around text that starts with !")


def _error(line: int, reason: str) -> Failure:
    return Failure(f"YAML error at line {line}: {reason}")
