"""Undoing the slips that people make in YAML, where there is no doubt about what was meant."""

import re
import textwrap

from ebc_core.logins.keys import START
from ebc_core.userdata.formats.cloud_config.near_misses import KEY_LIST, is_near, names_keys
from ebc_core.userdata.formats.cloud_config.users import FIELDS

_MENDS = (
    (r"^(?:```.*+|[ \t]*+#cloud-config.*+|---[ \t]*+)$", ""),
    (r"[\u200b\ufeff]", ""),
    (r"(?<=:)\xa0|\xa0(?=[\s-]|[\w-]++:|ssh-|ecdsa-)", " "),
    (r"^([ \t]*+)[\u2013\u2014\u2022*](?= )", r"\1-"),
    (r"^([ \t]*+-)\t", r"\1 "),
    (rf"^([a-z_]++|[ \t]++{KEY_LIST})[ \t]*+[;=]?[ \t]*+$", r"\1:"),  # The colon is missing.
    (rf"^([ \t]*+{KEY_LIST})(?::[ \t]*+- |:(?=\S)|[ \t]*+=| (?![ \t]*:))", r"\1: "),
)
_KEY_LINE = rf"""[\s\["'-]*+({START}[^"\]]*+)"""


def mended(text: str) -> str:
    """Return a document without the marks that an editor, a web page or haste has left in it."""
    for pattern, replacement in _MENDS:
        text = re.sub(f"(?m){pattern}", replacement, text)
    return textwrap.dedent(re.sub(r"(?m)^[ \t]++", lambda x: x[0].expandtabs(), text))


def is_key(line: str) -> bool:
    return bool(re.match(_KEY_LINE, line))


def fields(lines: list[str]) -> list[list[str]] | None:
    """Group the lines of one user's entry by field, however they are indented.

    Stray lines are left out, and so is all that follows what may start another user. The result is
    None if the entry has a second name, repeats a field, or holds something that is no field.
    """
    groups: dict[str, list[str]] = {}
    margin, name = indent_of(lines[0]), ""
    for line in lines:
        word, colon, rest = re.findall(r"\s*+([\w-]*+)(\s*+:(?!\S))?(.*)", line)[0]
        is_open = name and re.search(r":\s*+(?:[\[|>#].*+)?$", groups[name][0])
        if name and is_key(line):
            if names_keys(name):
                groups[name].append(line)
        elif not word and rest.startswith(("//", ";")):  # A comment, as other formats write it.
            continue
        elif word.startswith("-") or not (word or is_open):
            if not is_open or indent_of(line) < margin or re.match(r"[\s-]*+\w++\s*+:(?!\S)", line):
                break
            groups[name].append(line)
        elif name and is_near(word, "name", "user", "username", "login"):
            return None
        elif colon:
            is_known = word.replace("-", "_") in FIELDS or names_keys(word)
            is_text = re.match(r"\s*+[|>]", rest) and not names_keys(word)
            if word in groups or is_text or not (is_known or rest.partition("#")[0].strip()):
                return None
            groups[name := word] = [line.lstrip()]
        elif not name:
            return None
        elif is_open and indent_of(line) > margin + 1:
            groups[name].append(line)
        elif word and not rest.strip(" ;") and word not in FIELDS:
            break
    return list(groups.values())


def keys_in(lines: list[str]) -> list[str]:
    """Return the keys that start these lines of one field."""
    lines = [lines[0].partition(":")[2], *lines[1:]]
    found = (re.match(_KEY_LINE, line) for line in lines)
    return [key[1].rstrip(" ',") for key in found if key]


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
