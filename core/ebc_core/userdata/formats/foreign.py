"""Naming input that was meant for something else."""

import os
import re
from collections.abc import Callable
from typing import TypeVar

from ebc_core.runtime.encoding import from_base64
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.formats import json_reader, toml_limits
from ebc_core.userdata.pieces import Piece

_Parsed = TypeVar("_Parsed")

# To TOML this is a comment, but it says something to cloud-init, or did until it lost its lines.
ON_ONE_LINE = r"\s*(#(cloud-config|include(-once)?)[ \t\\]+\S|#!.*(\\n|;|&&)|#! ?\S+ +\S+ +\S)"
_CLOUD_INIT = r"\s*(#!|#\s*cloud-|#include|#part-handler|## *template: *jinja)"
IFUPDOWN = r"(?m)^[^\S\n]*+iface[ \t]++\S++[ \t]++inet6?\b"
_NETWORK_KEYS = {"network", "config", "ethernets", "bonds", "bridges", "vlans", "wifis"}
_WANTED = (
    "user data is TOML with a [settings] table, an Ignition or Butane config, a cloud-config "
    "or a script"
)
_KINDS = {
    r"<(powershell|script)>": "a Windows script",
    r"(?i:<!doctype html|<html)": "an HTML page",
    r"<": "XML",
    r"(#.*+\s*+|---\s*+)*variant: ": "Butane YAML of a variant other than fcos and flatcar",
}


class ForCloudInit(Failure):
    """The user data is in one of cloud-init's formats."""


def is_toml_or_json_of_ours(piece: Piece) -> bool:
    """To TOML the first line of a cloud-init format is a comment, and a MIME type may be wrong."""
    text = piece.data.decode("utf-8-sig", errors="replace")
    if text.lstrip().startswith("{"):
        return _is_json_of_ours(text)
    first = re.search(r"(?m)^[^\S\n]*+([^#\s].*)", text)
    if not first:
        return not re.match(ON_ONE_LINE, text)
    if re.match(r"\[settings[.\]]|settings\.[\w\"']", first[1]):
        return True
    if "settings" not in text or not re.match(r"\[|[^=]*=", first[1]):
        return False
    import tomllib  # Few scripts get this far.

    try:
        toml_limits.check(text)
        return isinstance(tomllib.loads(text).get("settings"), dict)
    except (Failure, ValueError, RecursionError):
        return False


def _is_json_of_ours(text: str) -> bool:
    """Tell whether this JSON is an Ignition config or our settings.

    Only the outermost keys count, since a cloud-config may have `settings` further in.
    """
    if not re.search(r'"(ignition|settings)"\s*:', text):
        return bool(re.fullmatch(r"\s*\{\s*\}\s*", text))
    try:
        return not {"ignition", "settings"}.isdisjoint(json_reader.loads(text))
    except Failure:  # It is broken JSON of ours, or YAML with braces.
        return bool(re.match(r'\s*\{\s*"(ignition|settings)"', text))


def leave_to_cloud_init(piece: Piece, noun: str) -> None:
    """Refuse one of cloud-init's formats if cloud-init will run it, so that nothing runs twice."""
    from ebc_core.runtime import cloud_init  # A boot with TOML or Ignition does not need it.

    if cloud_init.is_enabled():
        raise ForCloudInit(
            f"{piece.name}: this is {noun}; user data is TOML with a [settings] table, or an "
            "Ignition config, for as long as cloud-init is enabled on this machine"
        )


def parse_or_identify(piece: Piece, parse: Callable[[str, str], _Parsed]) -> _Parsed:
    """Call `parse` with the piece's text and name. If that fails, say what the text really is."""
    text = piece.text()
    try:
        return parse(text, piece.name)
    except Failure as failure:
        identity = _identify(text)
        kind = ForCloudInit if identity and re.match(_CLOUD_INIT, text) else Failure
        raise kind(f"{piece.name}: {identity or failure}") from None


def is_network_config(path: str, data: bytes) -> bool:
    """Tell by the content, or by the name, since many start with a needless #cloud-config."""
    text = data.decode("utf-8-sig", errors="replace")
    if re.match(r"\s*(---\s+)?(#!|#cloud-|#include|## *template)", text):
        is_named = re.fullmatch(r"network[-_]config(\.\w+)?", os.path.basename(path))
        return bool(is_named) and _describes_a_network(text)
    return _describes_a_network(text) or os.path.basename(path) == "network-config"


def _describes_a_network(text: str) -> bool:
    """Tell whether this is a network-config, in YAML, JSON or ifupdown's stanzas."""
    if not (first := re.search(r"(?m)^([^\S\n]*+)(?!---)([^#\s].*)", text)):
        return False
    if re.match(r"(auto|allow-\w+|iface|source\S*) +[^\s=]", first[2]):
        return bool(re.search(IFUPDOWN, text))
    if first[2].startswith("{"):
        if not re.search(r'"(version|network)"', text) or _is_json_of_ours(text):
            return False
        try:
            keys = set(json_reader.loads(text))
        except Failure:
            return False
    elif re.match(r"(?!(?i:content-|mime-))[\"']?[\w-]++[\"']? *+:", first[2]):
        keys = set(re.findall(rf"(?m)^{first[1]}[\"']?(\w[\w-]*+)[\"']? *+:", text))
    else:
        return False
    if "version" in keys:  # Beside that, one of its keys is enough, even if it lacks its s.
        return bool((keys | {f"{key}s" for key in keys}) & _NETWORK_KEYS) and "variant" not in keys
    return bool(keys) and keys != {"config"} and keys <= _NETWORK_KEYS


def _identify(text: str) -> str | None:
    """What text that failed to decode really is, if we can tell."""
    text = text.lstrip()
    start = text[:65536]
    if "\0" in text:
        return "this holds NUL bytes, so it is not UTF-8 text; save the file as UTF-8"
    if "\r" in text.rstrip() and "\n" not in text.rstrip():
        return "its lines end in CR alone; save the file with LF or CRLF line endings"
    if text.startswith("```"):
        return "this starts with a Markdown fence; remove the ``` lines"
    if re.search(r"(?m)^[^\S\n]*+(\[settings[.\]]|settings\.)", text):
        return None
    if re.match(r"(?s)(?:(?://|#)[^\n]*+\s*+|/\*(?>.*?\*/)\s*+)+\{", start):
        return "this is JSON after a comment, and JSON allows none; remove the comment"
    if _describes_a_network(text):
        return (
            "this is a network-config, which goes beside the user data; give it to "
            "--network-config, or put it under `network:` in a #cloud-config"
        )
    for pattern, kind in _KINDS.items():
        if re.match(pattern, start):
            return f"this is {kind}; {_WANTED}"
    if re.match(r"(#.*+\s*+|---\s*+)*[\w-]++:(\s|$)", start):
        if re.search(r"(?m)^(passwd|storage|systemd):\s*\n +(users|files|units):", start):
            return "this is YAML; if it is Butane, add `variant: fcos` or flatcar, and a version"
        return "this is YAML; if it is a cloud-config, its first line must be exactly #cloud-config"
    if re.match(r"#.*\n\s*#!", start):
        return "this is a shell script, whose #! line must come first"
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
