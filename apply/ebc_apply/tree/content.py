"""A file's content as a list of parts, so that a large one is never held in memory."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import IO, NamedTuple

from ebc_apply.tree import rooted
from ebc_core import state
from ebc_core.runtime import planning
from ebc_core.runtime.errors import Failure

_CHUNK = 1 << 20


class Span(NamedTuple):
    source: str | IO[bytes]  # A resolved path of the node, or a download.
    start: int
    size: int
    is_secret: bool = False  # Whether it came from a store of secrets.


Content = tuple[bytes | Span, ...]


def size(content: Content) -> int:
    return sum(len(part) if isinstance(part, bytes) else part.size for part in content)


def downloads(content: Content) -> list[IO[bytes]]:
    spans = (part for part in content if isinstance(part, Span))
    return [span.source for span in spans if not isinstance(span.source, str)]


def chunks(content: Content) -> Iterator[bytes]:
    for part in content:
        if isinstance(part, bytes):
            yield part
            continue
        with ExitStack() as stack:
            source, offset, end = part.source, part.start, part.start + part.size
            if isinstance(source, str):
                try:
                    descriptor = stack.enter_context(rooted.opened(source))
                except PermissionError as error:
                    planning.pass_over_unreadable(error, source)
                    continue
            else:
                descriptor = source.fileno()
            while offset < end:
                if not (chunk := os.pread(descriptor, min(_CHUNK, end - offset), offset)):
                    raise Failure(f"{source} changed while it was being read; run again")
                offset += len(chunk)
                yield chunk


def whole(content: Content) -> bytes:
    return b"".join(chunks(content))


def digest(content: Content) -> str:
    import hashlib

    hashed = hashlib.sha256()
    for chunk in chunks(content):
        hashed.update(chunk)
    return hashed.hexdigest()


def secrets(content: Content) -> list[Span]:
    return [part for part in content if isinstance(part, Span) and part.is_secret]


def digest_to_store(content: Content, is_secret: bool = False) -> str:
    """Return a digest that may go into a record. That of a secret is keyed."""
    return _keying()(digest(content)) if is_secret or secrets(content) else digest(content)


def has_digest(*stored: str) -> Callable[[Content], bool]:
    """Return a test for whether some content has one of these stored digests."""
    keyed = _keying() if stored and state.exists(state.DIGEST_KEY) else str
    return lambda content: (plain := digest(content)) in stored or keyed(plain) in stored


def _keying() -> Callable[[str], str]:
    from ebc_core.state import secret_digests  # Most machines have no secret.

    return secret_digests.keying()


def same(one: Content, other: Content) -> bool:
    if one == other or size(one) != size(other):
        return one == other
    return whole(one) == whole(other) if size(one) <= _CHUNK else digest(one) == digest(other)
