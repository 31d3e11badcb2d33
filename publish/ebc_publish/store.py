"""What an object store must do, and the names that it accepts."""

import re
from typing import NamedTuple, Protocol

from ebc_core.net import resource
from ebc_core.runtime.errors import BadUsage, Failure

SUFFIX = "-bootstrap-ignition"
LABEL = ("created-by", "ebc-publish")
REFUSALS = (400, 401, 403, 404)  # What the stores answer to a stranger who may not read.

# Each rule is what a bucket's name must not match, and the rule in words.
_EVERYWHERE = {
    r"^[^a-z0-9]|[^a-z0-9]$": "must start and end with a lower-case letter or a digit",
    r"^.{0,2}$": "needs 3 characters or more",
    r"\.\.": "must not have two dots in a row",
    r"^\d+\.\d+\.\d+\.\d+$": "must not look like an IP address",
}
_RULES = {
    "gcs": {
        r"[^a-z0-9._-]": "may hold only lower-case letters, digits, -, _ and dots",
        r"[^.]{64}|.{223}": "may have only 63 characters, or that many between dots and 222 in all",
        r"^goog|g[o0]{2}g[l1]e": 'must not start with "goog", or hold "google" or its like',
    },
    "s3": {
        r"[^a-z0-9.-]": "may hold only lower-case letters, digits, - and dots",
        r".{64}": "may have only 63 characters",
        r"\.-|-\.": "must not have a - next to a dot",
        r"^(xn--|sthree-|amzn-s3-demo-)": "must not start with a prefix that S3 reserves",
        r"(-s3alias|--ol-s3|\.mrap|--x-s3|--table-s3)$": "must not end as S3's own names do",
    },
}


class Place(NamedTuple):
    """Where to publish, as the flags give it."""

    store: str
    name: str
    bucket: str | None
    endpoint_url: str | None
    region: str | None
    project: str | None
    sign_as: str | None

    @property
    def bucket_name(self) -> str:
        return self.name + SUFFIX if self.bucket is None else self.bucket

    def uri(self, key: str = "") -> str:
        return f"{'gs' if self.store == 'gcs' else 's3'}://{self.bucket_name}/{key}".rstrip("/")

    def check(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", self.name):
            raise BadUsage("--name takes a letter or a digit, then up to 99 of those, -, _ or dots")
        for pattern, rule in (_RULES[self.store] | _EVERYWHERE).items():
            if re.search(pattern, self.bucket_name):
                flag = "--name" if self.bucket is None else "--bucket"
                raise BadUsage(f"the bucket name {self.bucket_name!r} {rule}; change {flag}")
        if self.sign_as is not None and not re.fullmatch(r"(?a)[\w.+-]+@[\w.-]+", self.sign_as):
            raise BadUsage("--sign-as takes a service account's email address")
        if self.endpoint_url is not None and not _is_endpoint(self.endpoint_url):
            raise BadUsage("--endpoint-url takes https://HOST[:PORT], or http://")


def _is_endpoint(text: str) -> bool:
    try:
        resource.split(text)
    except Failure:
        return False
    return not re.search(r"[@?#\s]", text)


class Stored(NamedTuple):
    key: str
    version: str | None


class Store(Protocol):
    """One bucket. Each method turns the library's errors into a Failure."""

    def is_ours(self) -> bool:
        """Whether our own account or project lists it. Any other sign could be a stranger's."""

    def is_public(self) -> bool:
        """Whether the store says so. False where we may not ask."""

    def serves_anyone(self, key: str) -> bool:
        """Whether a request with no credentials can read this object."""

    def create(self) -> bool:
        """Create it, private and with LABEL. False if the name is taken."""

    def upload(self, key: str, data: bytes) -> None: ...

    def sign(self, key: str, seconds: int) -> str: ...

    def objects(self, prefix: str) -> list[Stored]:
        """The objects whose keys start with `prefix`, with their old versions."""

    def remove(self, stored: Stored) -> None: ...

    def remove_bucket(self) -> bool:
        """Remove the bucket if it has LABEL and is empty. Says whether it did."""
