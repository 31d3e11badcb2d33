"""What the decoder hands to an envelope or a format, and what those may hand back."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ebc_core.net.options import FetchOptions, Resource
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table


class Piece(NamedTuple):
    """Bytes of user data that have yet to be read."""

    name: str  # For messages.
    data: bytes
    depth: int = 0  # How many envelopes and references lie around it.
    urls: tuple[str, ...] = ()  # The references that led to it.

    def inner(self, data: bytes, name: str | None = None, levels: int = 1) -> "Piece":
        return self._replace(name=name or self.name, data=data, depth=self.depth + levels)

    def text(self) -> str:
        try:
            return self.data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self.data.count(b"\n", 0, error.start) + 1
            raise Failure(f"line {line} is not UTF-8; save the file as UTF-8") from None


class Reference(NamedTuple):
    """More user data, at a URL that the piece `parent` names."""

    parent: Piece
    resource: Resource


class Context:
    """What all the pieces of one source share."""

    def __init__(self, may_fetch: bool) -> None:
        self.may_fetch = may_fetch
        self.budget = Budget()
        self.fetch_options = FetchOptions()  # The proxies, CAs and timeouts met so far.
        self.deadline = Deadline()  # For all the downloads together.


class Document(NamedTuple):
    """A parsed document whose format has its own rules for joining several.

    Neighbouring documents with the same `translate` are given to it together.
    """

    content: Any
    translate: Callable[[list[Any], Context], Table]


Item = Piece | Reference | Document | Table
