"""Checking URLs, and unpacking and verifying the content that they name."""

import io
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from ebc_core.net.options import SECRET_STORES, Resource, is_secret
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.encoding import from_base64
from ebc_core.runtime.errors import Failure

CHUNK = 1 << 18
_ARN = (
    r"(?a)arn:aws[a-z-]*:s3:"
    r"(?:::([\w.-]+)|([a-z0-9-]+):(\d{12}):accesspoint/([a-z0-9-]{3,50})/object)/(.+)"
)
FACT = r"\{platform\.([^{}\n]+)\}"


def is_inline(url: str) -> bool:
    return url[:5].lower() == "data:"


def is_in_bucket(url: str) -> bool:
    return url.strip()[:5].lower().startswith(("s3://", "gs://", "arn:"))


def is_local_file(url: str) -> bool:
    """Tell whether this names a file of the machine, which only a file's content can come from."""
    return re.match(r"(?i)file://(localhost)?/[^\0]*\Z", url) is not None


def unfilled_fact(url: str) -> str | None:
    """Return the first {platform.NAME} that no fact has replaced."""
    found = not is_inline(url) and "{platform." in url and re.search(FACT, url)
    return found[0] if found else None


def needs_the_machine(url: str) -> bool:
    """Tell whether only the machine that it is meant for can follow this URL."""
    return is_secret(url) or is_local_file(url) or bool(unfilled_fact(url))


def endpoint(*variables: str) -> str:
    """Return another address for a cloud's service. Only the image's environment can name one."""
    given = next(filter(None, map(os.environ.get, variables)), "").strip().rstrip("/")
    return given if "://" in given or not given else f"http://{given}"


def is_plain_http(url: str) -> bool:
    """Tell whether others on the network could read or change what comes from this URL."""
    found = re.match(r"(?i)(?:http|ftp)://(?:[^/?#]*@)?([^/?#]*)", url.strip())
    on_this_machine = r"(?i)(?:localhost|127(?:\.\d+){3}|\[::1\])(?::\d+)?"
    return found is not None and not re.fullmatch(on_this_machine, found[1])


def shown(url: str) -> str:
    """A URL fit for a log: without its password and its query."""
    if is_inline(url):
        return "a data URL"
    if is_secret(url):  # Its query says which field is meant, and holds no signature.
        return url.strip()[:300]
    if unfilled_fact(url) or is_local_file(url) or url.strip().startswith("arn:"):
        return re.sub(r"(?<=://)[^/]*@|[?#].*", "", url.strip())[:300]
    parts = split_bucket_url(url) if is_in_bucket(url) else split(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"[:300]


def split(url: str) -> SplitResult:
    """The parts of an http or https URL."""
    # The scheme is shown, so what may be the start of a pasted USER:PASSWORD is not taken for one.
    scheme = re.match(r"(?ai)(https?|[a-z][a-z0-9+.-]{0,23}(?=://)):", url.strip())
    if not scheme:
        raise Failure("the source must be an s3, gs, http, https or data URL")
    if re.search("aws|ssm|secret|vault|cred", scheme[1].lower()):
        schemes = ", ".join(SECRET_STORES)
        raise Failure(f"{scheme[0]} is not supported here; a secret's source starts with {schemes}")
    if scheme[1].lower() not in ("http", "https"):
        raise Failure(
            f"{scheme[0]} URLs are not supported, only http, https, s3, gs and data; "
            "publish a signed URL, for example with `ebc-publish bucket`"
        )
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna")
        if (
            not re.fullmatch(rb"[!-~]+", host)
            or parts.port == 0
            or re.search("[\0-\x1f]", url.strip())
        ):
            raise ValueError
    except ValueError:
        raise Failure("the URL has no valid host and port, or holds a line break") from None
    return parts


def split_bucket_url(url: str) -> SplitResult:
    """Return the parts of an object's URL or ARN. An access point's host is NAME:ACCOUNT:REGION."""
    if url.strip()[:4].lower() == "arn:":
        if not (arn := re.fullmatch(_ARN, url.strip())):
            raise Failure(
                "write arn:aws:s3:::BUCKET/KEY, "
                "or arn:aws:s3:REGION:ACCOUNT:accesspoint/NAME/object/KEY"
            )
        bucket, region, account, name, key = arn.groups()
        parts = split_bucket_url(f"s3://{bucket or name}/{key}")
        return parts if bucket else parts._replace(netloc=f"{name}:{account}:{region}")
    if not re.fullmatch(r"(?a)..://\w[\w.-]{1,221}/[^\x00-\x1f#?]+(\?[\w.=%&+-]+)?", url.strip()):
        raise Failure("write s3://BUCKET/KEY or gs://BUCKET/KEY, with %3F for ? and %23 for #")
    return urlsplit(url.strip())


def check(resource: Resource) -> None:
    """Refuse what is wrong before anything is asked for."""
    if unfilled_fact(source := resource.source):  # It is checked with examples.
        source = re.sub(FACT, "10", re.sub(rf"://\[{FACT}\]", "://[::1]", source))
    if is_secret(source):
        from ebc_core.net import secret_urls  # Most boots have no secret to fetch.

        secret_urls.parse(source)
        if resource.headers:
            raise Failure("a secret is read with the machine's identity; remove the headers")
    elif is_in_bucket(source):
        split_bucket_url(source)
    elif not is_inline(source):
        split(source)
    digest = resource.hash
    if digest and not re.fullmatch(r"(?ai)sha256-[0-9a-f]{64}|sha512-[0-9a-f]{128}", digest):
        raise Failure("the hash must be sha256-HEX or sha512-HEX")
    if resource.compression not in ("", "gzip"):
        raise Failure('the compression must be "gzip" or ""')
    for name, value in resource.headers.items():
        if not re.fullmatch(r"(?a)[\w!#$%&'*+.^`|~-]+", name) or re.search(
            "[\0\r\n]", value.strip()
        ):
            raise Failure("each HTTP header needs a plain name, and a value of one line")


def payload(url: str) -> bytes:
    """The bytes that a data URL spells, by RFC 2397: + is not a space."""
    header, comma, body = url.partition(",")
    if not comma:
        raise Failure("a data URL needs a comma: data:,TEXT or data:;base64,BASE64")
    data = unquote_to_bytes(body)
    try:
        return from_base64(data) if header.lower().endswith(";base64") else data
    except ValueError:
        raise Failure("the data URL says ;base64, but what follows is not base64") from None


def inline(resource: Resource, budget: Budget) -> bytes:
    """The verified content of a resource whose source is a data URL."""
    check(resource)
    data = payload(resource.source)
    budget.room += len(data)  # The text that spells these bytes has been charged already.
    return joined(unpacked(io.BytesIO(data), resource), budget)


def joined(chunks: Iterator[bytes], budget: Budget) -> bytes:
    content = io.BytesIO()
    for chunk in chunks:
        budget.charge(content.write(chunk), "with this")
    return content.getvalue()


def unpacked(stream: Any, resource: Resource) -> Iterator[bytes]:
    """The decompressed content in chunks. A wrong hash is raised after the last."""
    algorithm, _, expected = (resource.hash or "").lower().partition("-")
    digest = None
    if algorithm:
        import hashlib

        digest = hashlib.new(algorithm)
    for chunk in _gunzipped(stream) if resource.compression else _chunks(stream):
        if digest:
            digest.update(chunk)
        yield chunk
    if digest and digest.hexdigest() != expected:
        scope = ", which covers the decompressed bytes" if resource.compression else ""
        raise Failure(f"the content does not match its {algorithm} hash{scope}; correct either")


def _chunks(stream: Any) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK):
        yield chunk


def _gunzipped(stream: Any) -> Iterator[bytes]:
    import gzip
    import zlib

    try:
        yield from _chunks(gzip.GzipFile(fileobj=stream, mode="rb"))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise Failure("the compression is gzip, but the content is not, or is damaged") from None
