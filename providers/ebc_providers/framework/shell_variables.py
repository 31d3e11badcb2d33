"""Reading a shell script's assignments without running it. Nothing in a value is expanded."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ebc_core.runtime.errors import Failure

# A double quote is a token of its own: one pattern for all between two would need memory for each
# escape. Not shlex, whose time grows with the square of a value's length.
_OUTSIDE = re.compile(
    r"(?P<end>[\n;])|(?P<space>[ \t\r]+)|\\\r?\n|'(?P<quoted>[^']*)'|\\(?P<escaped>.)"
    r"""|(?P<plain>[^ \t\r\n;'"\\]+)|(?P<double>")""",
    re.DOTALL,
)
_IN_DOUBLE = re.compile(r'(?P<plain>[^"\\]+)|\\\n|\\(?P<escaped>[$`"\\])|(?P<quoted>\\)|(?P<end>")')
_EXPANSION = re.compile(r"`|\$[\w{(]")


class Statement(NamedTuple):
    line: int
    words: list[str]  # Without their quotes.
    expands: bool  # A shell would have replaced a part of it.


def statements(text: str, desc: str) -> Iterator[Statement]:
    text += "\n\n"  # The last statement ends, even after a backslash.
    words: list[list[str]] = []
    at, counted, line = 0, 0, 1
    in_word = in_double = expands = False
    while at < len(text) or in_double:
        if not words:
            line, counted = line + text.count("\n", counted, at), at
        if not in_word and text[at] == "#":
            at = text.index("\n", at)
        if not (token := (_IN_DOUBLE if in_double else _OUTSIDE).match(text, at)):
            raise Failure(f"{desc}, line {line}: a quote is never closed")
        at, kind = token.end(), token.lastgroup
        if kind == "end" and in_double:
            in_double = False
        elif kind in ("end", "space"):
            in_word = False
            if kind == "end" and words:
                yield Statement(line, ["".join(word) for word in words], expands)
                words, expands = [], False
        elif kind:
            if not in_word:
                words.append([])
                in_word = True
            if kind == "double":
                in_double = True
            else:
                words[-1].append(token[kind])
                expands = expands or (kind == "plain" and bool(_EXPANSION.search(token[kind])))


def first_set(variables: dict[str, str], *names: str) -> str:
    """The value of the first of these variables that is not empty, if there is one."""
    return next(filter(None, map(variables.get, names)), "")
