"""Reading TOML with syntax errors, statement by statement."""

import re
import tomllib
from collections.abc import Iterator

from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table, lookup, to_json_value
from ebc_core.userdata.formats import toml_limits

_TOKEN = re.compile(
    r'''(?P<long>"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{3,5}|\'\'\'[\s\S]*?'{3,5})'''
    r"""|(?P<endless>"{3}|'{3})|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'|#.*+"""
    r"""|(?P<open>["']).*+|[\[\]{}\n]"""
)
_ASSIGNMENT = r"""[ \t]*+((?:[\w. \t-]|"[^"\n]*+"|'[^'\n]*+')++)="""
_HEADER = re.compile(r"[ \t]*+\[+[ \t]*+settings\b")
_MOST_ERRORS = 100  # Each may cost a search through the rest of the text.


def settings(text: str) -> Table:
    """Return the settings of each statement that is valid, and whose table is certain."""
    toml_limits.check(text)
    if (whole := _parsed(text)) is not None:
        return whole
    tables, damaged, seen = [], [], set[str]()
    header: str | None = ""
    for statement in _statements(text):
        key = re.match(_ASSIGNMENT, statement)
        if not key and _parsed(statement) is not None:
            if statement.lstrip().startswith("["):
                header, seen = f"{statement}\n", set()
            continue
        table = None if header is None else _parsed(header + statement)
        if key and key[1].strip() in seen:  # The header of the next table may be missing.
            header = None
        elif key and table is not None:
            tables.append(table)
            seen.add(key[1].strip())
        elif header is not None:
            damaged.append((key and _parsed(f"{header}{key[1]}= 0")) or _parsed(header) or {})
            if re.search(r"(?m)^(?![^\n]*=).*(settings|provision|users)[.\]]|^\s*\[", statement):
                header = None
    found, lost = merge(tables), merge(damaged)
    if isinstance(provision := found.get("provision"), dict):
        if lookup(lost, "provision", "network") is not None:  # Half of it may be worse than none.
            provision.pop("network", None)
        if lookup(lost, "provision", "default-user", "name") is not None:
            provision.pop("default-user", None)
    return found


def _parsed(text: str) -> Table | None:
    try:
        found = to_json_value(tomllib.loads(text).get("settings", {}))
    except (Failure, ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else {}


def _statements(text: str) -> Iterator[str]:
    """Split at the line ends that are in no string, array or inline table."""
    tokens = list(_TOKEN.finditer(text))
    if any(token["endless"] for token in tokens):
        # Any of the long strings may be the one without an end, which turns the rest inside out.
        first = next(token for token in tokens if token["endless"] or token["long"])
        text = text[: first.start()]
    start, skip_to, errors, brackets = 0, 0, 0, list[str]()
    for token in _TOKEN.finditer(text):
        if token.start() < skip_to:
            continue
        if token["open"]:
            if (errors := errors + 1) > _MOST_ERRORS:
                return
            # Text of several lines between single quotes ends with a quote that is alone too.
            rest = re.compile(rf"(?m)^[^{token['open']}#\n]*+{token['open']}[\s,\]]*?$")
            skip_to = end.end() if (end := rest.search(text, token.end())) else 0
        elif token[0] in "[{":
            brackets.append(token[0])
        elif token[0] in "]}":
            del brackets[-1:]
        elif token[0] == "\n":
            # An array holds no assignment, so one that is followed by it was never closed.
            is_assignment = re.compile(_ASSIGNMENT).match(text, token.end())
            is_next = _HEADER.match(text, token.end()) or (is_assignment and "{" not in brackets)
            if is_next or not brackets:
                yield text[start : token.start()]
                start, brackets = token.end(), []
    yield text[start:]
