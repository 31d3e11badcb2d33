"""Signed user data: a block of text that holds it as base64, and an SSH signature of that block.

What is signed is the block's lines, each trimmed and ended by LF, without the blank ones. So an
editor or a heredoc cannot spoil the signature, and nothing is read that it does not cover.

The block is a BEGIN line, `Version: 1`, perhaps `Expires: 2030-01-31T12:00:00Z`, the base64 and an
END line. After it comes what `ssh-keygen -Y sign -n early-boot-config -f KEY <block` prints.
"""

import base64
import calendar
import codecs
import hashlib
import re
import time
from typing import NamedTuple

from ebc_core.logins.keys import START
from ebc_core.runtime import key_tools, limits, log
from ebc_core.runtime.encoding import from_base64
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.pieces import Context, Piece

NAMESPACE = "early-boot-config"
_BEGIN, _END = (b"-----%s SIGNED USER DATA-----\n" % word for word in (b"BEGIN", b"END"))
_VERSION = b"Version: 1\n"
_HEADERS = rb"Version: 1\n(?:Expires: (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)\n)?"
_SIGNATURE = rb"-----BEGIN SSH SIGNATURE-----\n([^-]{1,20000})-----END SSH SIGNATURE-----\n"
_TIME = "%Y-%m-%dT%H:%M:%SZ"
_DAMAGED = "the signed document is damaged or cut short; pass it on as `ebc-publish` wrote it"


class _Document(NamedTuple):
    block: bytes
    signature: bytes
    key: bytes  # The public key that the signature names.
    expires: int | None
    data: bytes


def block(data: bytes, expires: float | None) -> bytes:
    """Return the text to sign. With its signature after it, that is the document."""
    expiry = b"" if expires is None else f"Expires: {_shown(expires)}\n".encode()
    return _BEGIN + _VERSION + expiry + base64.encodebytes(data) + _END


def read(piece: Piece, context: Context) -> list[Piece]:
    """Return the user data inside. Only where there are allowed signers is it verified."""
    signers = context.origin.signers
    try:
        document = _parse(piece.data)
        signer = _verify(document, signers) if signers else None
    except Failure as failure:
        raise Failure(f"{piece.name}: {failure}") from None
    expires, now = document.expires, time.time()
    if expires is not None and now > expires:
        expired = f"{piece.name}: its signature expired at {_shown(expires)}"
        if signers:
            raise Failure(f"{expired}, and this clock says {_shown(now)}; sign it again")
        log.advise(f"{expired}; an image with allowed signers refuses it")
    if signer:
        context.has_signed_piece = True
        until = "" if expires is None else f", until {_shown(expires)}"
        log.info(f"{piece.name} is signed by {signer}{until}")
    elif context.origin.on_node:
        log.info(f"{piece.name}: its signature is not verified, since the image names no signers")
    else:
        log.info(f"{piece.name}: its signature is verified only by `check --signers FILE`")
    context.budget.room += len(piece.data) - len(document.data)
    if signers and not piece.is_trusted:  # Anyone could have written its MIME headers.
        piece = piece._replace(declared_type="", filename="", merge_type="")
    return [piece.opened(document.data, "as signed")._replace(is_trusted=True)]


def _parse(data: bytes) -> _Document:
    lines = filter(None, map(bytes.strip, data.removeprefix(codecs.BOM_UTF8).splitlines()))
    text = b"\n".join([*lines, b""])
    if not text.startswith(_BEGIN):
        raise Failure("the signed document has lost its line breaks; pass it on as a file")
    if re.match(rb"Version: (?!1\n)\d+\n", text[len(_BEGIN) : len(_BEGIN) + 30]):
        raise Failure("the signed document is of a later version; upgrade early-boot-config")
    inside, _, rest = text[len(_BEGIN) :].partition(_END)
    if not (headers := re.match(_HEADERS, inside)) or not (signed := re.match(_SIGNATURE, rest)):
        raise Failure(_DAMAGED)
    if signed.end() < len(rest):
        raise Failure("there is text after the signature; sign all the files together")
    try:
        content, blob = from_base64(inside[headers.end() :]), from_base64(signed[1])
        expires = calendar.timegm(time.strptime(headers[1].decode(), _TIME)) if headers[1] else None
    except ValueError:
        raise Failure(_DAMAGED) from None
    key = blob[14 : 14 + int.from_bytes(blob[10:14])]  # After "SSHSIG", a version and a length.
    return _Document(_BEGIN + inside + _END, signed[0], key, expires, content)


def _verify(document: _Document, path: str) -> str:
    """Return the name and the key of the allowed signer who has signed it."""
    lines = _signers(path)
    given = ("-f", b"".join(line + b"\n" for line in lines), "-s", document.signature)
    found = key_tools.run("ssh-keygen", "-Y", "find-principals", *given)
    # That knows certificates, but stops at the first line of a key, which may be for git alone.
    listed = [line for line in lines if base64.b64encode(document.key) in line.split()]
    names = (found.output or b"").splitlines() + [re.split(rb"[\s,]", x)[0] for x in listed]
    digest = base64.b64encode(hashlib.sha256(document.key).digest()).decode().rstrip("=")
    key = f"the key SHA256:{digest}"
    if not names:
        raise Failure(f"it is signed with {key}, which {path} does not allow")
    for name in dict.fromkeys(each.decode(errors="replace").strip('"') for each in names):
        check = ("-Y", "verify", "-n", NAMESPACE, "-I", name, *given)
        outcome = key_tools.run("ssh-keygen", *check, stdin=document.block)
        if outcome.output is not None:
            return f"{name}, with {key}"
    if "incorrect signature" in outcome.reason:
        raise Failure("it has been changed since it was signed; sign it again")
    reason = (
        re.sub(rf"{key_tools.DESCRIPTORS}/\d+:", "line ", outcome.reason)
        or "its line does not apply"
    )
    raise Failure(f"{path} does not allow this signature of {key}: {reason}")


def _signers(path: str) -> list[bytes]:
    """Return the file's lines. A public key that was pasted without a name gets one."""
    content = (limits.read_file(path) or b"").removeprefix(codecs.BOM_UTF8)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Failure(f"{path} is UTF-16; save it as UTF-8")
    lines = [b"" if x.startswith(b"#") else x for x in map(bytes.strip, content.splitlines())]
    if not any(lines):
        raise Failure(f"{path} names no signer; add a line with a name and a public key")
    return [b"unnamed " + line if re.match(START.encode(), line) else line for line in lines]


def _shown(moment: float) -> str:
    return time.strftime(_TIME, time.gmtime(moment))
