"""TOML, with a hint for the usual mistakes. Messages show keys, never values."""

import re
import tomllib

from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, dotted, quote, to_json_value
from ebc_core.userdata.formats import foreign, toml_limits
from ebc_core.userdata.parts import Part
from ebc_core.userdata.pieces import Context, Piece


def read(piece: Piece, context: Context) -> list[Part]:
    settings = foreign.parse_or_identify(piece, _settings)
    return [] if settings is None else [context.part(piece, settings)]


def _settings(text: str, source: str) -> Table | None:
    document = _parse(text)
    if not document:
        _check_comments(text, source)
        return None
    others = ", ".join(dotted([key]) for key in list(document)[:10] if key != "settings")
    if "settings" not in document:
        raise Failure(
            f"there is no `settings` table, only {others}; "
            "start with [settings], and name each table [settings.NAME]"
        )
    if not isinstance(document["settings"], dict):
        raise Failure("`settings` must be a table; write [settings]")
    if re.match(r"(?i)\s*## *template: *jinja", text):
        log.advise(f"{source}: TOML is never rendered, so its `## template` line is only a comment")
    if len(document) > 1:
        log.warn(f"{source}: ignoring {others}: only what is under `settings` is used")
    settings: Table = to_json_value(document["settings"])
    return settings


def _check_comments(text: str, source: str) -> None:
    """User data whose line breaks were lost, or written as \\n, reads as one TOML comment."""
    if re.match(foreign.ON_ONE_LINE, text):
        raise Failure("this is for cloud-init, and is on one line; were its line breaks lost?")
    if re.search(r'(?i)settings[.\]]|"ignition"|content-type:', text):
        log.warn(f"{source}: all of it is a comment, so nothing is set; were its line breaks lost?")


def _parse(text: str) -> Table:
    toml_limits.check(text)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Failure(_explain(str(error), text)) from None
    except RecursionError:
        raise Failure(limits.TOO_DEEP) from None
    except ValueError:
        raise Failure("a number does not fit in 64 bits; quote it") from None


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


def _with_quotes(key: str) -> str:
    """Quote only the part of a dotted key that is a path, or all of a key such as a/b.c."""
    tables, slash, path = key.partition("/")
    if not slash or not (tables == "" or tables.endswith(".")):
        return quote(key)
    from ebc_core.sections.files import Directory, File, Link  # Slow to load.

    fields = {name for kind in (Directory, File, Link) for name in kind.__struct_encode_fields__}
    found = re.fullmatch(
        rf"(.*?)(\.(?:{'|'.join(fields)})(?:\.(?:source|hash|compression))?)?", path
    )
    assert found
    return f"{tables}{quote('/' + found[1])}{found[2] or ''}"


def _hint(reason: str, line: str, at: int) -> str:
    found, before = line[at : at + 1], line[:at].rstrip()
    if "twice" in reason:
        return "a table is given twice: put its keys under one header, or use separate MIME parts"
    if reason.startswith(("Cannot", "Duplicate")):
        return "it is given twice: keep one, or use separate MIME parts"
    if "Unescaped" in reason and before[-2:] in ("\\e", "\\x"):
        return "TOML 1.0 has no \\e or \\x: write \\u001b and the like, or double the backslash"
    if "Unescaped" in reason or "hex value" in reason:
        return "double each backslash, or put the text in 'single quotes'"
    if "Unterminated" in reason or "\\n'" in reason or reason.startswith('Expected "'):
        return "a quote is not closed; text of several lines needs triple quotes"
    if found and found in "\u2018\u2019\u201c\u201d":
        return "that is a typographic quote: use a straight one"
    if found and not found.isprintable() and found != "\t" and line[at:] != "\r":
        kind = "a no-break or other special space" if found.isspace() else "a character"
        return f"there is {kind} that is invisible (U+{ord(found):04X}): retype the line"
    if "inline table" in reason or (before.endswith(("{", ",")) and "key part" in reason):
        if line[at:].strip()[:1] in ("", "#"):
            return (
                "an inline table, { ... }, must end on the line where it starts: only TOML 1.1 "
                "lets it span lines; join the lines, or use a [settings.NAME] header"
            )
        if found == "}":
            return "only TOML 1.1 allows a comma at the end of an inline table: remove it"
    if re.search(r"[=T]\s*\d\d:\d\d\s*$", line[-40:]):
        return "a time needs its seconds in TOML 1.0 (07:30:00), and text needs quotes around it"
    if "Expected ']'" in reason and "]" in line[at:]:
        return 'put quotes around a part of the name that has special characters: [a."b/c"]'
    # Only what is surely a key is shown: not an item of an array, a pasted URL or a line of base64.
    assignment = re.match(r"\s*+([\w./-]{1,253})\s*+=\s*+(?=[\"'\[{\dtf])", line)
    if assignment and at < assignment.end(1) and not reason.startswith(("Invalid val", "Unclosed")):
        return f"put quotes around the key: {_with_quotes(assignment[1])} = ..."
    if "Expected '='" in reason:
        return "write key = value, with quotes around a key that has special characters"
    if reason.startswith(("Invalid value", "Expected newline", "Unclosed", "Invalid date")):
        return 'text needs quotes around it (key = "text"), and true and false are lower case'
    return ""
