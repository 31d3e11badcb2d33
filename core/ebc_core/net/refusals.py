"""Saying why a server refused a URL, without showing its signature."""

import calendar
import re
import time
from urllib.parse import parse_qsl, urlsplit

from ebc_core.runtime import report
from ebc_core.runtime.errors import Failure


class Refused(Failure):
    """A server's final answer, for a caller to whom some statuses mean "there is none"."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def answer(status: int, body: bytes) -> str:
    """The status, with an object store's code for the error."""
    code = re.search(rb"<Code>([A-Za-z.]{1,60})</Code>", body)
    return f"HTTP {status} ({code[1].decode()})" if code else f"HTTP {status}"


def explain(url: str, status: int, body: bytes) -> str:
    said = answer(status, body)
    end = _expiry(url)
    if status in (400, 401, 403) and end is not None:
        if end <= time.time():
            return f"{said}: the signed URL expired at {report.timestamp(end)}; publish it again"
        if b"expired" in body.lower():
            return f"{said}: the signed URL, or the key that signed it, expired; publish it again"
    if "(SignatureDoesNotMatch)" in said:
        return f"{said}: the signature is wrong; the URL was changed after it was signed"
    if status == 407:
        return f"{said}: the proxy wants another user name and password"
    return f"{said}; check the URL, and that this machine may read it"


def _expiry(url: str) -> int | None:
    """When an S3, GCS, CloudFront or Azure signature ends."""
    query = {name.lower(): value for name, value in parse_qsl(urlsplit(url).query)}
    try:
        for vendor in ("x-amz", "x-goog"):
            if f"{vendor}-date" in query:
                signed = time.strptime(query[f"{vendor}-date"], "%Y%m%dT%H%M%SZ")
                return calendar.timegm(signed) + abs(int(query[f"{vendor}-expires"]))
        if "se" in query:
            return calendar.timegm(time.strptime(query["se"], "%Y-%m-%dT%H:%M:%SZ"))
        return abs(int(query["expires"]))
    except (KeyError, ValueError):
        return None
