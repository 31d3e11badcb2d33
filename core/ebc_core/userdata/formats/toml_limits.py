"""Refusing, before it is parsed, TOML that would cost tomllib far more than its size suggests."""

import re

from ebc_core.runtime import limits
from ebc_core.runtime.errors import Failure

_STRING_OR_COMMENT = (
    r'(?s)"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?|#[^\n]*+"
)
_LONGEST_NUMBER = 4300  # Python's own limit for an integer.
_KEY = r"(?m)(^[ \t]*+\[\[?|^|[{,])([\w. \t-]++)(?=[\]=])"


def check(text: str) -> None:
    if text.count(".") <= limits.NESTING and len(text) <= _LONGEST_NUMBER:
        return
    bare = re.sub(_STRING_OR_COMMENT, _as_bare_word, text)
    # The time is quadratic in the parts of a dotted key.
    long_keys = re.finditer(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{4,{limits.NESTING + 1}}}", bare)
    if any(key[0].count(".") > limits.NESTING for key in long_keys):
        raise Failure(limits.TOO_DEEP)
    # Each digit takes over 100 bytes.
    if re.search(rf"(?<![0-9A-Fa-f_])[0-9A-Fa-f_]{{{_LONGEST_NUMBER + 1}}}", bare):
        raise Failure("a number does not fit in 64 bits; quote it")
    if bare.count(",") >= limits.VALUES:
        raise Failure(limits.TOO_MANY_VALUES)
    # Each table takes about 1 KiB, and two characters can ask for one.
    if sum(map(bare.count, ".[{")) > limits.TABLES and _has_too_many_tables(bare):
        raise Failure(limits.TOO_MANY_TABLES)


def _as_bare_word(found: re.Match[str]) -> str:
    """Quoted keys that differ must stay different, since each makes its own table."""
    return "" if found[0].startswith("#") else f"s{hash(found[0]) % 0xFFFFFF:x}s"


def _has_too_many_tables(bare: str) -> bool:
    brackets = bare.count("{") + bare.count("[")
    tables: set[int] = set()  # Each is a hash of the table's path.
    document = section = 0
    for key in re.finditer(_KEY, bare):
        opener, names = key[1].strip(), key[2].split(".")
        if is_header := opener.startswith("["):
            brackets -= len(opener)
            section = key.start()
            # In a new item of an array of tables, the same names make new tables.
            table = document = section if opener == "[[" else document
        else:
            table = key.start() if opener else section
        for name in names if is_header else names[:-1]:
            tables.add(table := hash((table, name)))
        if len(tables) > limits.TABLES:
            return True
    return len(tables) + brackets > limits.TABLES
