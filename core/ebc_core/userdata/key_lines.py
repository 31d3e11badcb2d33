"""The line of each key in a valid TOML or JSON document. Neither parser reports them."""

import json
import re
from collections.abc import Iterator

from ebc_core.settings.tree import KeyPath

_TOKEN = re.compile(
    r"""
    \"\"\"(?:[^"\\]+|\\[\s\S]|"(?!""))*"{3,5} | '''[\s\S]*?'{3,5}
    | "(?:[^"\\]+|\\.)*" | '[^']*' | \#.* | [\n\[\]{},=.:] | [^\s\[\]{},=.:"'\#]+
    """,
    re.VERBOSE,
)


class KeyLines:
    """The text is scanned at the first question, since most documents have no fault."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines: dict[KeyPath, int] = {}

    def line(self, path: KeyPath) -> int | None:
        """Of the key or list item, or else of the nearest table around it."""
        if self._text:
            self._scan(is_json=self._text.lstrip().startswith("{"))
            self._text = ""
        nearest = (path[:end] for end in range(len(path), 0, -1))
        return next((self._lines[each] for each in nearest if each in self._lines), None)

    def _scan(self, is_json: bool) -> None:
        # The open tables and arrays, each with the index of its next item, or None for a table.
        stack: list[tuple[KeyPath, int | None]] = [((), None)]
        repeats: dict[KeyPath, int] = {}  # The last index of each array of tables.
        key: list[str] = []
        pending: KeyPath | None = () if is_json else None  # The path whose value comes next.
        header = 0  # How many brackets a table's header has opened.
        is_ended = False  # Whether the value has been seen, and only its tail may follow.
        for token, line in _tokens(self._text):
            base, index = stack[-1]
            if header and token == "]":
                stack[0] = (self._header(key, header > 1, repeats, line), None)
                key, header, is_ended = [], 0, True
            elif token == "," or (token == "\n" and len(stack) == 1 and not is_json):
                stack[-1] = (base, None if index is None else index + 1)
                pending, is_ended = None, False
            elif token in ("]", "}"):
                stack, pending, is_ended = stack[:-1] or stack, None, True
            elif token == "\n" or is_ended:
                continue
            elif pending is not None or index is not None:
                path = pending if pending is not None else (*base, index or 0)
                self._lines.setdefault(path, line)
                pending, is_ended = None, token not in ("[", "{")
                stack += [] if is_ended else [(path, 0 if token == "[" else None)]
            elif token == "[":
                header += 1
            elif token in ("=", ":"):
                pending, key = self._noted(base, key, line), []
            elif token != ".":
                key.append(_unquoted(token, is_json))

    def _header(
        self, key: list[str], is_array: bool, repeats: dict[KeyPath, int], line: int
    ) -> KeyPath:
        path: KeyPath = ()
        for left, name in enumerate(key, 1 - len(key)):
            path = self._noted(path, [name], line)
            if is_array and not left:
                repeats[path] = repeats.get(path, -1) + 1
            if path in repeats:
                path = (*path, repeats[path])
        self._lines[path] = line
        return path

    def _noted(self, path: KeyPath, key: list[str], line: int) -> KeyPath:
        for name in key:
            self._lines.setdefault(path := (*path, name), line)
        return path


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for found in _TOKEN.finditer(text):
        if not (token := found[0]).startswith("#"):
            yield token, line
        line += token.count("\n")


def _unquoted(token: str, is_json: bool) -> str:
    if token[0] == '"' and "\\" in token:
        import tomllib  # Slow to load, and only an error needs a line.

        return str(json.loads(token) if is_json else tomllib.loads(f"k={token}")["k"])
    return token[1:-1] if token[0] in "\"'" else token
