"""MIME envelopes, as Terraform and eksctl make them.

The `email` package forgives a mangled envelope by dropping text, and its time is quadratic in the
length of a header. Here every line is used, warned about or refused, in linear time.
"""

import binascii
import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from ebc_core.runtime import limits, log
from ebc_core.runtime.encoding import from_base64
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.pieces import Context, Piece

_HEADER = re.compile(rb"([A-Za-z][A-Za-z0-9_-]{0,99})[ \t]*:([^\n]*)\n?")
_CONTINUATION = re.compile(rb"[ \t]+\S[^\n]*\n?")
_BLANK_LINE = re.compile(rb"[ \t\r]*(\n|\Z)")
_FIRST_WORD = re.compile(r"\s*([\w./+-]*)\s*(?:\([\w .-]*\)\s*)?")
_PARAMETER = re.compile(
    r"""[;,][;\s]*(?:([\w*-]+)\s*=\s*(?:"([^"]*)"|([^;\s"{]*))\s*(?:\([\w .-]*\)\s*)?)?"""
)
# These have a fixed form, so user data that was joined to one of them can be noticed.
_STRUCTURED = ("content-type", "content-transfer-encoding", "content-disposition", "mime-version")
# Mail programs and cloud-init's tools add these, and they say nothing about the content.
_HARMLESS = re.compile(r"content-.*|number-attachments|from|to|date|subject")
_LOOKS_LIKE_DATA = re.compile(rb"[=:{\[]|#!|#cloud-|#include")
_LONGEST_BOUNDARY = 200  # The standard allows 70.
_BLANK_LINE_FIX = "a MIME part needs a blank line between its headers and its content"
_Guard = Callable[[], AbstractContextManager[None]]


class _Header(NamedTuple):
    value: str
    parameters: dict[str, str]


def read(piece: Piece, context: Context) -> list[Piece]:
    """The parts in order."""
    source = piece.name
    past_damage: _Guard = context.going_on_after_error if context.origin.salvage else nullcontext
    if b"\r" in piece.data.rstrip() and b"\n" not in piece.data.rstrip():
        raise Failure(f"{source}: its lines end in CR alone; save it with LF or CRLF line endings")
    found: list[Piece] = []
    whole = memoryview(piece.data.removeprefix(codecs.BOM_UTF8).lstrip())
    mailbox_line = re.match(rb"From [^\n]*\n", whole)  # Python's `email` package may write one.
    pending = [(whole[mailbox_line.end() if mailbox_line else 0 :], 0)]
    room = limits.MIME_PARTS
    while pending:
        text, depth = pending.pop()
        if depth > limits.NESTING:
            raise Failure(f"{source}: {limits.TOO_DEEP}")
        inner = []
        with past_damage():
            headers, body = _split_headers(text, source)
            kind, parameters = headers.get("content-type", ("text/plain", {}))
            if kind.startswith("multipart/"):
                boundary = parameters.get("boundary", "").rstrip()
                for each in _split_parts(body, boundary, source, past_damage):
                    if (room := room - 1) < 0:
                        raise Failure(f"{source}: over the limit of {limits.MIME_PARTS} MIME parts")
                    inner.append((each, depth + 1))
            elif kind == "message/rfc822":
                inner.append((body, depth + 1))
            else:
                name = f"{source}, MIME part {len(found) + 1} ({kind[:100]})"
                part = piece.inner(_decoded(bytes(body), headers, source), name, max(1, depth))
                disposition = headers.get("content-disposition", ("", {}))[1]
                found.append(
                    part._replace(
                        declared_type=kind[:100],
                        filename=disposition.get("filename") or parameters.get("name", ""),
                        merge_type=headers.get("merge-type", ("", {}))[0],
                    )
                )
        pending += reversed(inner)
    return found


def _broken(source: str, reason: str) -> Failure:
    return Failure(f"{source}: the MIME envelope is broken: {reason}")


def _split_headers(text: memoryview, source: str) -> tuple[dict[str, _Header], memoryview]:
    """The headers that we use, and the body. It starts at the first line that is no header."""
    headers: dict[str, _Header] = {}
    unknown, at, count = [], 0, 0
    while header := _HEADER.match(text, at):
        if (count := count + 1) > limits.MIME_HEADERS:
            raise _broken(source, f"a part has over {limits.MIME_HEADERS} headers")
        at = header.end()
        while continuation := _CONTINUATION.match(text, at):
            at = continuation.end()
        name = header[1].decode().lower()
        value = bytes(text[header.start(2) : at]).decode(errors="replace")
        if name in _STRUCTURED:
            headers.setdefault(name, _parse_header(name, value, source))
        elif name in ("merge-type", "x-merge-type") and not re.search("[={]", value):
            headers.setdefault("merge-type", _Header(value.strip(), {}))
        elif not _HARMLESS.fullmatch(name) or "\n" in value.strip() or re.search("[={]", value):
            unknown.append(name)
    blank = _BLANK_LINE.match(text, at)
    body = text[blank.end() if blank else at :]
    if unknown and not re.search(rb"\S", body):
        raise Failure(f"{source}: {_BLANK_LINE_FIX}")
    if unknown:
        log.warn(f"{source}: ignoring the MIME header {', '.join(unknown)}; {_BLANK_LINE_FIX}")
    return headers, body


def _parse_header(name: str, text: str, source: str) -> _Header:
    first = _FIRST_WORD.match(text)
    assert first
    parameters: dict[str, str] = {}
    text, at = text.replace('\\"', "'"), first.end()
    while parameter := _PARAMETER.match(text, at):
        if parameter[1]:
            parameters.setdefault(parameter[1].lower(), parameter[2] or parameter[3] or "")
        at = parameter.end()
    if at < len(text):
        raise _broken(
            source,
            f"there is stray text in a {name} header; headers must not be indented, "
            f"and {_BLANK_LINE_FIX}",
        )
    return _Header(first[1].lower(), parameters)


def _split_parts(
    body: memoryview, boundary: str, source: str, past_damage: _Guard
) -> Iterator[memoryview]:
    if not boundary:
        raise _broken(source, "its Content-Type names no boundary")
    if len(boundary) > _LONGEST_BOUNDARY:
        raise _broken(source, f"its boundary is over {_LONGEST_BOUNDARY} characters")
    start = None
    # The text comes first in the pattern, because a search for plain text is much faster.
    marker = re.escape(f"--{boundary}".encode())
    for line in re.finditer(rb"%s(?<![^\n]%s)(--)?[ \t\r]*(?:\n|\Z)" % (marker, marker), body):
        if start is None:
            with past_damage():
                _check_outside(body[: line.start()], source)
        else:  # The line break before a boundary belongs to the boundary.
            end = line.start() - (2 if body[line.start() - 2] == ord("\r") else 1)
            yield body[start:end]
        start = line.end()
        if line[1]:
            _check_outside(body[start:], source)
            return
    if start is None:
        raise _broken(source, "its boundary never starts a line")
    # Some tools, such as Vagrant, end with a boundary that is not a closing one.
    if rest := bytes(body[start:]).rstrip():
        part, _, last_line = rest.rpartition(b"\n")
        if not last_line.startswith(f"--{boundary}".encode()):
            with past_damage():
                raise _broken(source, "it has no closing boundary; was it cut short?")
            part = bytes(body[start:]).rpartition(b"\n")[0]  # Its whole lines.
        yield memoryview(part.removesuffix(b"\r"))


def _check_outside(text: memoryview, source: str) -> None:
    """Text before the first boundary or after the last is in no part."""
    plain = re.sub(rb"(?m)^[ \t]*#(?!!|cloud-|include).*", b"", text).strip()
    if _LOOKS_LIKE_DATA.search(plain):
        raise Failure(f"{source}: there is user data outside the MIME parts; move it into one")
    if plain and not re.fullmatch(rb"(?i)this is a (multi-?part|mime)[ a-z-]*\.?", plain):
        log.warn(f"{source}: ignoring {len(plain)} bytes of text outside the MIME parts")


def _decoded(body: bytes, headers: dict[str, _Header], source: str) -> bytes:
    encoding, _ = headers.get("content-transfer-encoding", ("", {}))
    if encoding == "quoted-printable":
        return binascii.a2b_qp(body)
    try:
        return from_base64(body) if encoding == "base64" else body
    except ValueError:
        raise _broken(source, "a part's base64 is damaged or cut short") from None
