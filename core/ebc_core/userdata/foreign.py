"""Naming input that was meant for something else."""

import base64
import re

from ebc_core.runtime.errors import Failure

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


def is_for_cloud_init(text: str) -> bool:
    pattern = r"\s*(#!|#\s*cloud-|#include|#part-handler|## *template: *jinja)"
    return bool(re.match(pattern, text) and identify(text))


def identify(text: str) -> str | None:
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
        start = base64.b64decode(sample[: len(sample) // 4 * 4], validate=True)
    except ValueError:
        return False
    return bool(re.match(rb"\x1f\x8b|\xef\xbb\xbf|[\t\n\r -~]{6}", start))
