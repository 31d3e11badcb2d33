"""MIME envelopes, as Terraform and eksctl make them."""

import email
import email.errors
from collections.abc import Iterator

from ebc_core.runtime.errors import Failure
from ebc_core.userdata import limits

_DEFECTS = {
    email.errors.NoBoundaryInMultipartDefect: "its Content-Type names no boundary",
    email.errors.StartBoundaryNotFoundDefect: "its boundary never starts a line",
    email.errors.CloseBoundaryNotFoundDefect: "it has no closing boundary; was it cut short?",
    email.errors.InvalidBase64CharactersDefect: "a part's base64 is damaged",
    email.errors.InvalidBase64LengthDefect: "a part's base64 is cut short",
    email.errors.FirstHeaderLineIsContinuationDefect: "a part's first line is indented",
}


def parts(data: bytes, source: str) -> Iterator[tuple[str, bytes]]:
    """Each part's name and body, in order. Declared types are often wrong, so they only name."""
    try:
        messages = list(email.message_from_bytes(data).walk())
    except RecursionError:
        raise Failure(f"{source}: {limits.TOO_DEEP}") from None
    except (ValueError, TypeError, LookupError):
        raise Failure(f"{source}: the MIME envelope has a header that cannot be read") from None
    number = 0
    for message in messages:
        body = message.get_payload(decode=True)
        for defect in message.defects:
            if reason := _DEFECTS.get(type(defect)):
                raise Failure(f"{source}: the MIME envelope is broken: {reason}")
        if any("=" in header for header in message):
            raise Failure(f"{source}: a MIME part needs a blank line before its settings")
        if isinstance(body, bytes):
            number += 1
            yield f"{source}, MIME part {number} ({message.get_content_type()})", body
        elif any("=" in line for line in _outside(message.preamble, message.epilogue)):
            raise Failure(
                f"{source}: there are settings outside the MIME parts; move them into one"
            )


def _outside(*texts: str | None) -> list[str]:
    lines = [line.strip() for text in texts if text for line in text.splitlines()]
    return [line for line in lines if not line.startswith("#")]
