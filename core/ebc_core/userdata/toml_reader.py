"""Reading TOML, with a hint for the usual mistakes. Messages show keys, never values."""

import re
import tomllib

from ebc_core.runtime.errors import Failure
from ebc_core.userdata import limits
from ebc_core.userdata.tree import Table, quote

_STRING_OR_COMMENT = (
    r'(?s)"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?|#[^\n]*+"
)


def loads(text: str) -> Table:
    if _has_endless_key(text):
        raise Failure(limits.TOO_DEEP)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Failure(_explain(str(error), text)) from None
    except RecursionError:
        raise Failure(limits.TOO_DEEP) from None
    except ValueError:
        raise Failure("a number does not fit in 64 bits; quote it") from None


def _has_endless_key(text: str) -> bool:
    """tomllib's time is quadratic in the parts of a dotted key, so look before parsing."""
    if text.count(".") <= limits.NESTING:
        return False
    bare = re.sub(_STRING_OR_COMMENT, "s", text)
    return bool(re.search(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{limits.NESTING + 1}}}", bare))


def _explain(message: str, text: str) -> str:
    reason, _, place = message.rpartition(" (at ")
    lines = text.split("\n")
    numbers = [int(number) for number in re.findall(r"\d+", place)]
    row, column = numbers or (len(lines), len(lines[-1]) + 1)
    hint = _hint(reason, lines[row - 1], column - 1)
    # tomllib quotes keys and characters as Python does; the hint says it better.
    reason = re.sub(r" \(.*\)", " this key", reason) if "Cannot" in reason else reason
    reason = reason[0].lower() + reason[1:200]
    return f"TOML error at line {row}, column {column}: {reason}" + (f"; {hint}" if hint else "")


def _hint(reason: str, line: str, at: int) -> str:
    found = line[at : at + 1]
    if "twice" in reason:
        return "a table is given twice: put its keys under one header, or use separate MIME parts"
    if reason.startswith(("Cannot", "Duplicate")):
        return "it is given twice: keep one, or use separate MIME parts"
    if "Unescaped" in reason or "hex value" in reason:
        return "double each backslash, or put the text in 'single quotes'"
    if "Unterminated" in reason or "\\n'" in reason or reason.startswith('Expected "'):
        return "a quote is not closed; text of several lines needs triple quotes"
    if found and found in "\u2018\u2019\u201c\u201d":
        return "that is a typographic quote: use a straight one"
    if found and not found.isprintable() and found != "\t" and line[at:] != "\r":
        return f"there is an invisible character (U+{ord(found):04X}): retype the line"
    if "Expected ']'" in reason and "]" in line[at:]:
        return 'put quotes around a part of the name that has special characters: [a."b/c"]'
    # The second half keeps a line of pasted base64, which ends in "=", from being shown as a key.
    assignment = re.match(r"""\s*+([^\s="'#\[]{1,253})\s*+=\s*+(?=[^=\s])""", line)
    if assignment and at < assignment.end(1):
        return f"put quotes around the key: {quote(assignment[1])} = ..."
    if "Expected '='" in reason:
        return "write key = value, with quotes around a key that has special characters"
    if reason.startswith(("Invalid value", "Expected newline", "Unclosed", "Invalid date")):
        return 'text needs quotes around it (key = "text"), and true and false are lower case'
    return ""
