"""What the decoder hands to an envelope or a format, and what those may hand back."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from ebc_core.net.options import FetchOptions, Resource
from ebc_core.runtime import limits
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.parts import Part

# Neighbouring MIME parts of one format combine by its rules. With this part between, they layer.
SEPARATOR = b"[settings]\n"
_TYPES_OF_CLOUD_INIT = ("text/cloud-", "text/x-shellscript", "text/x-include", "text/jinja")


class Piece(NamedTuple):
    """Bytes of user data that have yet to be read."""

    name: str  # For messages.
    data: bytes
    depth: int = 0  # How many envelopes and references lie around it.
    urls: tuple[str, ...] = ()  # The references that led to it.
    # What the headers of its MIME part say.
    declared_type: str = ""
    filename: str = ""
    merge_type: str = ""
    folder: str | None = None  # Of the local files. Only a whole file on a workstation has one.
    is_trusted: bool = False  # A signature or a hash covers it, or it is the image's own.

    def inner(self, data: bytes, name: str | None = None, levels: int = 1) -> "Piece":
        return self._replace(
            name=name or self.name, data=data, depth=self.depth + levels, folder=None
        )

    def opened(self, data: bytes, how: str) -> "Piece":
        """Return the content of a signed or encrypted piece, whose MIME type may be for either."""
        is_for_the_content = self.declared_type.startswith(_TYPES_OF_CLOUD_INIT)
        declared_type = self.declared_type if is_for_the_content else ""
        return self.inner(data, f"{self.name}, {how}")._replace(declared_type=declared_type)

    def check_reference(self, url: str, shown: str) -> None:
        """Refuse to follow a reference from this piece in a cycle, or too deep."""
        if url in self.urls:
            raise Failure(f"{shown} is reached from itself; remove the cycle")
        if len(self.urls) >= limits.REFERENCE_DEPTH:
            raise Failure(f"references are over the limit of {limits.REFERENCE_DEPTH} deep")

    def referenced(self, url: str, shown: str, data: bytes) -> "Piece":
        return Piece(shown, data, self.depth + 1, (*self.urls, url))

    def text(self) -> str:
        try:
            return self.data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self.data.count(b"\n", 0, error.start) + 1
            reason = f"line {line} is not UTF-8; save the file as UTF-8"
            raise Failure(f"{self.name}: {reason}") from None


class Reference(NamedTuple):
    """More user data, at a URL that the piece `parent` names."""

    parent: Piece
    resource: Resource


class Context:
    """What all the pieces of one source share."""

    def __init__(self, may_fetch: bool, origin: Origin) -> None:
        self.origin = origin
        self.may_fetch = may_fetch
        self.budget = Budget()
        self.fetch_options = FetchOptions()  # The proxies, CAs and timeouts met so far.
        self.deadline = Deadline()  # For all the downloads together.
        self.closing = ExitStack()  # It is closed once the last piece has been read.
        self.render: Callable[[str, int], Table] | None = None  # The first template sets this.
        # Commands by name. They are not items, which would part the cloud-configs around them.
        self.scripts: dict[str, Table] = {}
        self.for_scripts: Table = {}  # What else they need under `provision`.
        self.has_includes = False  # Then there is data, even if it has not been fetched.
        self.script_parts: dict[str, str] = {}  # The name of the piece that gave each.
        self.script_files: dict[str, str] = {}  # By each shortened file name, the whole one.
        self.has_signed_piece = False  # Whether a signature has been verified.
        self.passwords = 0  # How many have been hashed.
        self._parts = 0

    @contextmanager
    def going_on_after_error(self) -> Iterator[None]:
        """Around a step that the next can do without. Only `check` goes on; a boot fails."""
        try:
            yield
        except Failure as failure:
            if not self.origin.finds_all_errors or self.budget.is_spent():
                raise
            self.origin.errors.append(failure)

    def part(self, piece: Piece, settings: Table) -> Part:
        """Return the part for TOML or JSON that holds settings. Only `check` gets its lines."""
        if not self.origin.finds_all_errors:
            return Part(piece.name, settings)
        from ebc_core.userdata.key_lines import KeyLines

        return Part(piece.name, settings, KeyLines(piece.text()).line)

    def count_part(self) -> None:
        """Count an entry of an archive or an include towards the limit.

        It may take only a few bytes.
        """
        self._parts += 1
        if self._parts > limits.MIME_PARTS:
            raise Failure(f"over the limit of {limits.MIME_PARTS} archive parts and includes")


class Document(NamedTuple):
    """A parsed document whose format has its own rules for joining several.

    Neighbouring documents with the same `translate` are given to it together. It adds their
    parts to `context.origin`.
    """

    content: Any
    translate: Callable[[list[Any], Context], Table]


Item = Piece | Reference | Document | Part
