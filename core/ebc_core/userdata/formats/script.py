"""Scripts and boothooks, as commands whose names give cloud-init's order."""

import hashlib
import re

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.formats.cloud_config import expected, order
from ebc_core.userdata.pieces import Context, Item, Piece

_PREFIXES = {
    "text/cloud-boothook": order.BOOTHOOK,
    "text/x-shellscript-per-once": order.PER_ONCE,
    "text/x-shellscript-per-boot": order.PER_BOOT,
    "text/x-shellscript-per-instance": order.PER_INSTANCE,
}


def read(piece: Piece, context: Context) -> list[Item]:
    script, kind = piece.text().lstrip().replace("\r\n", "\n"), piece.declared_type
    if marker := re.match(r"(?i)#cloud-boothook[^\n]*\s*", script):
        script, kind = script[marker.end() :], "text/cloud-boothook"
    if kind == "text/cloud-boothook" and not script.startswith("#!"):
        script = f"#!/bin/sh\n{script}"
    _check(script, piece.name)
    prefix = _PREFIXES.get(kind, order.SCRIPT)
    is_boothook = prefix == order.BOOTHOOK  # These run in the order of the parts.
    name = order.name(prefix, _file_name(piece, script, context, is_boothook), context.origin)
    every_boot = is_boothook or prefix == order.PER_BOOT
    command = order.command(script, "early" if is_boothook else "", every_boot)
    if context.scripts.get(name, command) != command:
        log.warn(f"{piece.name} replaces an earlier script of the same file name; rename one")
    context.scripts[name], context.script_parts[name] = command, piece.name
    context.for_scripts |= expected.provision_for([script], context.origin)
    return []


def _check(script: str, source: str) -> None:
    first, _, rest = script.partition("\n")
    if not re.match(r"#![ \t]*\S", first):
        raise Failure(f"{source}: this script names no interpreter; start it with #!/bin/sh")
    if not rest.strip():
        raise Failure(f"{source}: this is a shell script on one line; were its line breaks lost?")
    if "\0" in script:
        raise Failure(f"{source}: this holds NUL bytes, so it is not text; save the file as UTF-8")


def _file_name(piece: Piece, script: str, context: Context, numbered: bool) -> str:
    if not numbered and (given := re.sub(r"[^A-Za-z0-9_.-]", "", piece.filename.replace("/", "_"))):
        return given[:60]
    context.origin.unnamed_scripts += 1
    number = context.origin.unnamed_scripts
    # Every provider counts from one. The hash keeps one's script from replacing another's.
    digest = hashlib.sha256(script.encode()).hexdigest()[:6]
    return f"part-{number:03}-{digest}" if number < 999 else f"part-999-{number:07}-{digest}"
