"""The one decoder: bytes from any source into a `settings` table."""

import itertools
import re
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata import limits
from ebc_core.userdata.budget import GZIP_MAGIC, Budget
from ebc_core.userdata.merge import lost_additions, merge
from ebc_core.userdata.tree import Table, dotted, plain

if TYPE_CHECKING:
    from ebc_core.userdata.ignition.config import Config
    from ebc_core.userdata.ignition.references import Resolver

    Document = Table | Config

_MIME_START = rb"(?i)(?:\xef\xbb\xbf)?\s*+(?=(?:content-[a-z-]+|mime-version):)"


def decode(data: bytes, source: str, fetch: bool = True) -> Table | None:
    """The settings in `data`, or None for no data. `source` names it in messages.

    Without `fetch`, an Ignition config's references to the network are left out, with a warning.
    """
    decoder = _Decoder(fetch)
    decoder.budget.charge(len(data), source)
    documents = list(decoder.documents(data, source))
    return decoder.combined(documents, source) if documents else None


class _Decoder:
    def __init__(self, fetch: bool) -> None:
        self.budget = Budget()
        self._fetch = fetch

    @cached_property
    def _resolver(self) -> "Resolver":
        from ebc_core.userdata.ignition.references import Resolver

        return Resolver(self.budget, self._fetch)

    def documents(self, data: bytes, source: str, depth: int = 0) -> Iterator["Document"]:
        """Everything inside `data` and referenced by it, lowest priority first."""
        # Not recursion, which would keep every layer's bytes in memory until the end.
        pending = [(source, data, depth)]
        while pending:
            source, data, depth = pending.pop()
            if depth > limits.NESTING:
                raise Failure(f"{source}: {limits.TOO_DEEP}")
            if data.startswith(GZIP_MAGIC):
                pending.append((source, self.budget.gunzip(data, source), depth + 1))
            elif start := re.match(_MIME_START, data):
                from ebc_core.userdata import mime

                parts = reversed(mime.parts(data[start.end() :], source))
                pending += ((p.name, p.body, depth + max(1, p.depth)) for p in parts)
            elif isinstance(document := _document(data, source), dict):
                yield document
            elif document is not None:
                yield from self._resolver.follow(document, partial(self.documents, depth=depth + 1))

    def combined(self, documents: list["Document"], source: str) -> Table:
        tables = list(self._tables(documents))
        for _, warning in lost_additions(tables):
            log.warn(f"{source}: {warning}")
        settings = merge(tables)
        if "_resolver" in vars(self):
            self._resolver.pass_on(settings)
        return settings

    def _tables(self, documents: Iterable["Document"]) -> Iterator[Table]:
        """Neighbouring Ignition configs of one generation combine by that generation's rules."""
        for generation, run in itertools.groupby(documents, lambda d: getattr(d, "generation", 0)):
            if generation:
                from ebc_core.userdata.ignition.translate import translate

                yield translate([c for c in run if not isinstance(c, dict)], self.budget)
            else:
                yield from (table for table in run if isinstance(table, dict))


def _document(data: bytes, source: str) -> "Document | None":
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Failure(f"{source}: line {line} is not UTF-8; save the file as UTF-8") from None
    try:
        if not re.match(r"\s*\{", text):
            return _toml(text, source)
        from ebc_core.userdata.ignition import config

        return config.parse(text, source)
    except Failure as failure:
        from ebc_core.userdata import foreign

        kind = foreign.ForCloudInit if foreign.is_for_cloud_init(text) else Failure
        raise kind(f"{source}: {foreign.identify(text) or failure}") from None


def _toml(text: str, source: str) -> Table | None:
    from ebc_core.userdata import toml_reader

    document = toml_reader.loads(text)
    if not document:
        _check_comments(text, source)
        return None
    others = ", ".join(dotted([key]) for key in list(document)[:10] if key != "settings")
    if "settings" not in document:
        raise Failure(
            f"there is no `settings` table, only {others}; "
            "start with [settings], and name each table [settings.NAME]"
        )
    if not isinstance(document["settings"], dict):
        raise Failure("`settings` must be a table; write [settings]")
    if len(document) > 1:
        log.warn(f"{source}: ignoring {others}: only what is under `settings` is used")
    settings: Table = plain(document["settings"])
    return settings


def _check_comments(text: str, source: str) -> None:
    """User data whose line breaks were lost, or written as \\n, reads as one TOML comment."""
    if re.match(r"\s*(#(cloud-config|include(-once)?)[ \t\\]+\S|#!.*(\\n|;|&&))", text):
        raise Failure("this is for cloud-init, and is on one line")
    if re.search(r'(?i)settings[.\]]|"ignition"|content-type:', text):
        log.warn(f"{source}: all of it is a comment, so nothing is set; were its line breaks lost?")
