"""Scripts and boothooks, as commands whose names give cloud-init's order."""

import binascii
import codecs
import hashlib
import re

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.formats import foreign
from ebc_core.userdata.formats.cloud_config import expected, image_modules, order
from ebc_core.userdata.pieces import Context, Item, Piece

_LONGEST_NAME = 60
_NOT_TEXT = "[\0\udc80-\udcff]"  # NUL, and what surrogateescape makes of bytes that are not UTF-8.
_PREFIXES = {
    "text/cloud-boothook": order.BOOTHOOK,
    "text/x-shellscript-per-once": order.PER_ONCE,
    "text/x-shellscript-per-boot": order.PER_BOOT,
    "text/x-shellscript-per-instance": order.PER_INSTANCE,
}


def read(piece: Piece, context: Context) -> list[Item]:
    script, kind = _without_editors_marks(piece), piece.declared_type
    if marker := re.match(r"(?ia)#cloud-boothook[^\n]*\s*", script):
        script, kind = script[marker.end() :], "text/cloud-boothook"
    if not script.startswith("#!"):
        script = f"#!/bin/sh\n{script}"
    if re.match(foreign.ON_ONE_LINE, script) and "\n" not in script.strip():
        raise Failure(
            f"{piece.name}: this is a shell script on one line; were its line breaks lost?"
        )
    prefix = _PREFIXES.get(kind, order.SCRIPT)
    if image_modules.skips_script(context.origin, prefix, piece.name):
        return []
    is_boothook = prefix == order.BOOTHOOK  # These run in the order of the parts.
    name = order.name(prefix, _file_name(piece, script, context, is_boothook), context.origin)
    every_boot = is_boothook or prefix == order.PER_BOOT
    command = order.command(script, "early" if is_boothook else "", every_boot)
    if re.search(_NOT_TEXT, script):  # A setting holds only text, so these need a URL.
        encoded = binascii.b2a_base64(_as_bytes(script), newline=False).decode()
        command["script"] = {"source": f"data:;base64,{encoded}"}
    if context.scripts.get(name, command) != command:
        log.warn(f"{piece.name} replaces an earlier script of the same file name; rename one")
    context.scripts[name], context.script_parts[name] = command, piece.name
    context.for_scripts |= expected.provision_for([script], context.origin)
    return []


def _without_editors_marks(piece: Piece) -> str:
    """Return the script without a BOM, leading space or Windows line ends. Other bytes stay."""
    data = piece.data.removeprefix(codecs.BOM_UTF8).lstrip()
    first_line = data.partition(b"\n")[0]
    if b"\0" in first_line:
        raise Failure(
            f"{piece.name}: this holds NUL bytes, so it is not text; save the file as UTF-8"
        )
    script = data.decode(errors="surrogateescape")
    has_payload = not first_line.endswith(b"\r") and re.search(_NOT_TEXT, script)
    return script if has_payload or "\0" in script else script.replace("\r\n", "\n")


def _as_bytes(script: str) -> bytes:
    return script.encode(errors="surrogateescape")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:6]


def _file_name(piece: Piece, script: str, context: Context, numbered: bool) -> str:
    if not numbered and (given := re.sub(r"[^A-Za-z0-9_.-]", "", piece.filename.replace("/", "_"))):
        short = given[:_LONGEST_NAME]
        if context.script_files.setdefault(short, piece.filename) == piece.filename:
            return short
        # The names differ only in what was left out.
        return f"{short}-{_digest(piece.filename.encode(errors='replace'))}"
    context.origin.unnamed_scripts += 1
    number = context.origin.unnamed_scripts
    # Every provider counts from one. The hash keeps one's script from replacing another's.
    digest = _digest(_as_bytes(script))
    return f"part-{number:03}-{digest}" if number < 999 else f"part-999-{number:07}-{digest}"
