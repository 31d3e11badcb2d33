"""Reading YAML 1.1 as PyYAML's safe loader does, within our limits. Messages never show values.

PyYAML parses the text and types the scalars. The tree is built here, from its events, because its
own builder recurses without a limit, which crashes in C, and forgets lines and original spellings.
"""

import re
from collections.abc import Callable
from typing import Any

import yaml

from ebc_core.runtime import limits
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import quote
from ebc_core.userdata.formats import yaml_errors

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_TYPED = {_TAG + name for name in ("null", "bool", "int", "float", "binary")}
_TEXT = {_TAG + name for name in ("str", "timestamp", "value", "merge", "python/unicode")} | {"!"}
_LONGEST_NUMBER = 100  # A longer one stays text: the time to convert it would be quadratic.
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
    on_repeat: Callable[[str], None] | None = None,
    keep_blocks: bool = False,
    budget: Budget | None = None,
) -> Any:
    """The one document in `text`, or None. Dates stay text, and `!!binary` gives bytes.

    With `all_text`, numbers and booleans stay text too. A key that is given twice is refused,
    unless there is an `on_repeat` to be told of it: then the last one counts. With `keep_blocks`,
    it is refused even so if that would lose a list or a mapping. What aliases add is
    charged to `budget`.
    """
    if len(text) > limits.USER_DATA:
        raise Failure(limits.TOO_LARGE)
    try:
        builder = _Builder(_Loader(text), all_text, on_repeat, keep_blocks)
        document = builder.build(budget.room if budget else limits.USER_DATA - len(text))
    except yaml.YAMLError as error:
        raise Failure(yaml_errors.explain(error, text)) from None
    if budget:
        budget.room -= builder.added
    return document


class _Node:
    """A value, and what one more use of it through an alias would cost."""

    __slots__ = ("anchor", "height", "key", "key_line", "merged", "size", "spelling", "tables",
                 "value")  # fmt: skip

    def __init__(self, value: Any, anchor: str | None, spelling: str | None = None) -> None:
        self.value, self.anchor, self.spelling = value, anchor, spelling
        self.size = 16 + len(spelling or "")  # Even an empty value takes time to handle.
        self.tables = self.height = int(spelling is None)
        self.key: Any = _NO_KEY  # In a mapping, the key that waits for its value.
        self.key_line = 0
        self.merged: list[Mapping] = []


class _Builder:
    def __init__(
        self,
        loader: Any,
        all_text: bool,
        on_repeat: Callable[[str], None] | None,
        keep_blocks: bool,
    ) -> None:
        self.keep_blocks = keep_blocks
        self.loader, self.all_text, self.on_repeat = loader, all_text, on_repeat
        self.anchors: dict[str, _Node] = {}
        self.added = 0  # How many bytes the aliases stand for.

    def build(self, room: int) -> Any:
        documents = Sequence()
        stack, tables = [_Node(documents, None)], 0
        while event := self.loader.get_event():
            line = event.start_mark.line + 1
            if isinstance(event, yaml.ScalarEvent):
                node = _Node(self._scalar(event, line), event.anchor, event.value)
            elif isinstance(event, yaml.CollectionStartEvent):
                stack.append(_open(event, line))
                _check_limits(len(stack) - 1, tables := tables + 1, line)
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                node = _close(stack.pop())
                line = node.value.line
            elif isinstance(event, yaml.AliasEvent):
                node = self._alias(event.anchor, line, room)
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
        return documents[0] if documents else None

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
            parent.key_line = line
        else:
            key, parent.key = parent.key, _NO_KEY
            if key is _MERGE:
                sources: list[Any] = value if isinstance(value, list) else [value]
                if not all(isinstance(each, Mapping) for each in sources):
                    raise _error(line, "`<<` takes a mapping, or a list of mappings")
                parent.merged += reversed(sources)
                return
            if key in into:
                self._repeated(key, into, value, parent.key_line)
            _set(into, key, value, parent.key_line, spelling)

    def _repeated(self, key: str, into: Mapping, value: Any, line: int) -> None:
        name = f"the key {quote(key)}" if re.fullmatch(r"[\w./-]{1,60}", key) else "this key"
        reason = f"{name} was already given at line {into.lines[key]}; join the two, or keep one"
        loses_block = isinstance(into[key], list | dict) and into[key] and into[key] != value
        if self.on_repeat is None or (loses_block and self.keep_blocks):
            raise _error(line, reason)
        self.on_repeat(f"line {line}: {reason}")


def _open(event: yaml.CollectionStartEvent, line: int) -> _Node:
    is_mapping = isinstance(event, yaml.MappingStartEvent)
    if event.tag not in (None, "!", _TAG + ("map" if is_mapping else "seq")):
        raise _unknown_tag(line)
    return _Node(Mapping(line) if is_mapping else Sequence(line), event.anchor)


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
