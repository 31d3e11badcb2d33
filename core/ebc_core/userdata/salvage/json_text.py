"""Reading the logins and the network out of damaged JSON: an Ignition config, or settings."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure
from ebc_core.settings import way_in
from ebc_core.settings.tree import Table, lookup, nested
from ebc_core.userdata.decode import decode
from ebc_core.userdata.formats import json as json_format
from ebc_core.userdata.formats import json_reader
from ebc_core.userdata.pieces import Context, Item, Piece

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_LISTS = (("passwd", "groups"), ("passwd", "users"))
_LISTS_OF_FILES = (("storage", "files"), ("networkd", "units"))
_WANTED = {
    *(("ignition", key) for key in ("version", "config", "security", "proxy")),
    *(("settings", "provision", key) for key in way_in.KEYS),
    *_LISTS,
    *_LISTS_OF_FILES,
}
_MOST_ENTRIES = 1000


def items(piece: Piece, text: str, context: Context) -> list[Item]:
    """Read each entry as a config of its own, so that a fault costs no other."""
    document, found = _readable(text), list[Item]()

    def read(config: Table) -> None:
        with context.going_on_after_error():
            found.extend(json_format.read(piece._replace(data=_as_text(config)), context))

    if "ignition" not in document and "settings" in document:
        read(document)
        return found
    is_old = str(lookup(document, "ignition", "version")).startswith("2")
    header = {"ignition": {"version": "2.4.0" if is_old else "3.6.0"}}
    if not lookup(document, "ignition", "config", "replace", "source"):
        for path, entry in _entries(document, _LISTS_OF_FILES):
            if path[0] == "networkd" or way_in.is_needed(str(lookup(entry, "path"))):
                with suppress(Failure):  # Configs that are read together fail together.
                    settings = decode(_as_text(header | nested(path, [entry])), piece.name, False)
                    found.append(context.part(piece._replace(data=b""), settings or {}))
        for path, entry in _entries(document, _LISTS):
            read(header | nested(path, [entry]))
    if isinstance(own := document.get("ignition"), dict):
        read({"ignition": own | header["ignition"]})
    return found


def _entries(
    document: Table, paths: tuple[tuple[str, str], ...]
) -> Iterator[tuple[tuple[str, str], Any]]:
    for path in paths:
        if isinstance(entries := lookup(document, *path), list):
            yield from ((path, entry) for entry in entries[:_MOST_ENTRIES])


def _as_text(document: Table) -> bytes:
    return json.dumps(document).encode()


def _readable(text: str) -> Table:
    """Return each wanted value that is whole, after comments and trailing commas are removed."""
    text = re.sub(rf'({_STRING}|".*+)|(?://|#).*+|,(?=\s*+[\]}}])', lambda x: x[1] or "", text)
    document: Table = {}
    opened: list[tuple[str, int]] = []  # The key and the start of each object or array.
    key = ""
    for token in re.finditer(rf'({_STRING})(\s*+:)?|".*+|[\[\]{{}}]', text):
        if token[2]:
            key = token[1][1:-1]
            continue
        start = token.start()
        if token[0] in "[{":
            opened.append((key, start))
            key = ""
            if len(opened) > limits.NESTING:
                break
            continue
        if token[0] in "]}" and opened:
            key, start = opened.pop()
        path, key = (*(name for name, _ in opened[1:]), key), ""
        is_entry = path[:-1] in (*_LISTS, *_LISTS_OF_FILES) and not path[-1]
        if is_entry or (path in _WANTED and path not in (*_LISTS, *_LISTS_OF_FILES)):
            with suppress(Failure):
                value, parent = json_reader.loads(text[start : token.end()]), document
                for name in path[: -1 - is_entry]:
                    parent = parent.setdefault(name, {})
                if is_entry:
                    parent.setdefault(path[-2], []).append(value)
                else:
                    parent[path[-1]] = value
    return document
