"""Naming input that was meant for something else."""

import re
from collections.abc import Callable
from typing import TypeVar

from ebc_core.runtime.encoding import from_base64
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.pieces import Piece

_Parsed = TypeVar("_Parsed")

_CLOUD_INIT = r"\s*(#!|#\s*cloud-|#include|#part-handler|## *template: *jinja)"
_WANTED = "user data is TOML with a [settings] table, or an Ignition config"
_KINDS = {
    r"#!": "a shell script",
    r"#\s*cloud-config|## *template: *jinja": "a cloud-config",
    r"#(include|cloud-boothook|part-handler)\b": "a cloud-init directive",
    r"<(powershell|script)>": "a Windows script",
    r"(?i:<!doctype html|<html)": "an HTML page",
    r"<": "XML",
    r"(#.*+\s*+|---\s*+)*variant: ": "Butane YAML (convert it with `butane`)",
    r"(#.*+\s*+|---\s*+)*[\w-]++:(\s|$)": "YAML, such as a cloud-config",
}


class ForCloudInit(Failure):
    """The user data is in one of cloud-init's formats."""


def parse_or_identify(piece: Piece, parse: Callable[[str, str], _Parsed]) -> _Parsed:
    """Call `parse` with the piece's text and name. If that fails, say what the text really is."""
    text = ""
    try:
        return parse(text := piece.text(), piece.name)
    except Failure as failure:
        identity = _identify(text)
        kind = ForCloudInit if identity and re.match(_CLOUD_INIT, text) else Failure
        raise kind(f"{piece.name}: {identity or failure}") from None


def _identify(text: str) -> str | None:
    """What text that failed to decode really is, if we can tell."""
    text = text.lstrip()
    start = text[:65536]
    if "\0" in text:
        return "this holds NUL bytes, so it is not UTF-8 text; save the file as UTF-8"
    if text.startswith("```"):
        return "this starts with a Markdown fence; remove the ``` lines"
    if re.search(r"(?m)^[^\S\n]*+(\[settings[.\]]|settings\.)", text):
        return None
    if re.match(r"(?s)(?:(?://|#)[^\n]*+\s*+|/\*(?>.*?\*/)\s*+)+\{", start):
        return "this is JSON after a comment, and JSON allows none; remove the comment"
    for pattern, kind in _KINDS.items():
        if re.match(pattern, start):
            return f"this is {kind}; {_WANTED}"
    if _is_base64(text):
        return (
            "this is still base64; it was probably encoded twice, or its encoding is not set "
            "(a data URL needs `;base64`)"
        )
    return None


def _is_base64(text: str) -> bool:
    sample = "".join(text[:4096].split())
    try:
        start = from_base64(sample[: len(sample) // 4 * 4].encode())
    except ValueError:
        return False
    return bool(re.match(rb"\x1f\x8b|\xef\xbb\xbf|[\t\n\r -~]{6}", start))
