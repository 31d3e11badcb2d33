"""A YAML syntax error as a line and a fix. PyYAML's own message would quote the text."""

import re

import yaml

from ebc_core.runtime import limits

LINE_BREAK = "\r\n|[\n\r\x85\u2028\u2029]"
_QUOTE_IT = "put quotes around the whole value, or write it under `|`"
_UNPRINTABLE = "[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]"


def explain(error: yaml.YAMLError, text: str) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = re.search(_UNPRINTABLE, text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        return (
            f"YAML error at line {line}: there is a control character; "
            "remove it, and save the file as UTF-8"
        )
    reason = f"{error.context or ''} {error.problem or ''}"
    mark = error.problem_mark
    if error.context_mark and re.search("simple key|end of stream|document (ind|sep)|flow", reason):
        mark = error.context_mark  # Where the unfinished thing began.
    lines = re.split(LINE_BREAK, text, maxsplit=mark.line + 1)
    row = min(mark.line, len(lines) - 1)
    hint = _hint(reason, lines[row], mark.column, lines[max(0, row - 50) : row])
    return f"YAML error at line {row + 1}, column {mark.column + 1}: {hint}"


def _hint(reason: str, line: str, at: int, earlier: list[str]) -> str:
    found, before = line[at : at + 1], line[:at]
    indentation = line[: len(line) - len(line.lstrip())]
    if "nesting depth" in reason:
        return limits.TOO_DEEP
    if "\t" in indentation or found == "\t":
        return "there is a tab, and YAML allows only spaces here; replace it with spaces"
    if any(re.match(r" *[^\S \t]", each) for each in (*earlier, line)):
        return "this line or one above is indented with a no-break space; use plain spaces"
    if any(re.match(r"[ -]*(?:-|[\w-]+:)[^\S \t]", each) for each in (*earlier[-1:], line)):
        return "a no-break space follows the : or - on this line or the one above; use a plain one"
    if line.startswith("```"):
        return "this is a Markdown fence; remove the ``` lines"
    if re.match(r"\s*(\{%|%\{)", line):
        return (
            "this is a template's directive; render the template first, "
            "or for Jinja make `## template: jinja` the first line"
        )
    if "escape" in reason or "hexdecimal" in reason:
        return "double each backslash, or put the text in 'single quotes'"
    if "quoted scalar" in reason:
        return "the quote that opens here is not closed"
    if "flow" in reason:
        return f"a [ or {{ is not closed, or a comma is missing; if this is text, {_QUOTE_IT}"
    if "simple key" in reason:
        return "this line has no `key: ` or `- `; add one, or indent it like the text above it"
    if "mapping values" in reason:
        return f"`: ` cannot stand here; check this line's indentation, or {_QUOTE_IT}"
    if "document start" in reason and not before:
        return "this line is indented less than the first key; align them"
    if before.strip(" -") or re.search("cannot start|anchor|alias|tag|block scalar", reason):
        return f"YAML reads a special character in this value; {_QUOTE_IT}"
    return "this line does not fit under those above it; check its indentation"
