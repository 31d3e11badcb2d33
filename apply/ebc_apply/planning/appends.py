"""Finding the text that an earlier run appended to a file, so that it can be replaced."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ebc_apply.tree import content
from ebc_apply.tree.content import Content, Span

_LARGEST_SEARCHED = 4 << 20
_MOST_HASHED = 256 << 20


class Appended(NamedTuple):
    """The journal holds no appended text, which may be secret: only its place and its digest."""

    start: int
    size: int
    digest: str

    @classmethod
    def parse(cls, mark: str) -> "Appended":
        start, size, digest = mark.split(":")
        return cls(int(start), int(size), digest)

    def __str__(self) -> str:
        return f"{self.start}:{self.size}:{self.digest}"


def split(path: str, length: int, earlier: Sequence[Appended]) -> tuple[Content, Content]:
    """Return what the file has before and after the appended text. Without that, all is before."""
    # A killed run leaves two records, and the shorter text may be the start of the longer.
    fitting = sorted((each for each in earlier if each.size <= length), key=lambda e: -e.size)
    for locate in (_in_place, _moved):
        for appended in fitting:
            if (start := locate(path, length, appended)) is not None:
                end = start + appended.size
                return (Span(path, 0, start),), (Span(path, end, length - end),)
    return (Span(path, 0, length),), ()


def lacks_line_break(parts: Content, first_added: int) -> bool:
    """Tell whether an added part goes on in the last line of what stands before it."""
    last = b"\n"
    for index, part in enumerate(parts):
        if size := content.size((part,)):
            if index >= first_added and last != b"\n" and _byte(part, 0) not in b"\r\n":
                return True
            last = _byte(part, size - 1)
    return False


def _byte(part: bytes | Span, offset: int) -> bytes:
    if isinstance(part, bytes):
        return part[offset : offset + 1]
    return content.whole((Span(part.source, part.start + offset, 1),))


def _in_place(path: str, length: int, appended: Appended) -> int | None:
    start, size, digest = appended
    is_there = start + size <= length and content.has_digest(digest)((Span(path, start, size),))
    return start if is_there else None


def _moved(path: str, length: int, appended: Appended) -> int | None:
    """Find the appended text after an edit further up.

    It is at the start of a line, or at the very end.
    """
    # With the length that it had before the append, any such text in the file is not ours.
    if length == appended.start or length > _LARGEST_SEARCHED:
        return None
    text, last = content.whole((Span(path, 0, length),)), length - appended.size
    starts = {0, last, *(line.end() for line in re.finditer(b"\n", text[:last]))}
    nearest_first = sorted(starts, key=lambda start: abs(start - appended.start))
    is_ours = content.has_digest(appended.digest)
    for start in nearest_first[: _MOST_HASHED // max(appended.size, 1024)]:
        if is_ours((text[start : start + appended.size],)):
            return start
    return None
