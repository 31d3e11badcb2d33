"""The IMDSv2 conversation: a token, then the item."""

import re
from collections.abc import Sequence

from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient
from ebc_providers.framework import metadata

_HOP_LIMIT = " (from a container, the instance's metadata hop limit must be 2 or more)"
_FORBIDDEN = "the request is not allowed, or IMDS is turned off in the instance's metadata options"
_NO_TOKENS = "the endpoint does not offer IMDSv2, and IMDSv1 is never used"
_TOKEN_REFUSALS = {400: "the request is invalid", 403: _FORBIDDEN, 404: _NO_TOKENS, 405: _NO_TOKENS}


def get(urls: Sequence[str], item: str) -> bytes | None:
    """An item, or None if the instance does not have it."""
    return metadata.fetch("IMDS", urls, lambda endpoint: _get(endpoint, item))


def _get(endpoint: metadata.Endpoint, item: str) -> bytes | None:
    lifetime = {"X-aws-ec2-metadata-token-ttl-seconds": "60"}
    status, token = endpoint.request("PUT", "/latest/api/token", lifetime, silence=_HOP_LIMIT)
    if status == 401:
        raise Transient("HTTP 401 for the token")
    if status != 200 or not re.fullmatch(rb"[!-~]+", token.strip()):
        cause = _TOKEN_REFUSALS.get(status, "no token came back; is this really IMDS?")
        raise Failure(f"IMDS at {endpoint.name} gave HTTP {status} for the token: {cause}")
    headers = {"X-aws-ec2-metadata-token": token.strip().decode()}
    status, body = endpoint.request("GET", f"/2021-07-15/{item}", headers)
    if status == 401:
        raise Transient("HTTP 401: the token was not accepted")
    if status not in (200, 404):
        cause = _FORBIDDEN if status == 403 else "is this really IMDS?"
        raise Failure(f"IMDS at {endpoint.name} gave HTTP {status} for {item}: {cause}")
    return body if status == 200 else None
