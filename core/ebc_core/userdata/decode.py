"""The one decoder: bytes from any source into a `settings` table."""

import re

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata import json_reader, limits, toml_reader
from ebc_core.userdata.merge import merge
from ebc_core.userdata.tree import Table, dotted, plain

GZIP_MAGIC = b"\x1f\x8b"
_MIME_START = rb"(?i)(?:\xef\xbb\xbf)?\s*+(?=(?:content-[a-z-]+|mime-version):)"


def decode(data: bytes, source: str) -> Table | None:
    """The settings in `data`, or None for no data. `source` names it in messages."""
    decoder = Decoder()
    decoder.charge(len(data), source)
    return decoder.decode(data, source)


class Decoder:
    """Decodes one source. All the documents inside it share one size limit."""

    def __init__(self) -> None:
        self.room = limits.USER_DATA

    def charge(self, size: int, source: str) -> None:
        self.room -= size
        if self.room < 0:
            raise Failure(f"{source}: {limits.TOO_LARGE}")

    def gunzip(self, data: bytes, source: str) -> bytes:
        import gzip
        import io
        import zlib

        self.room += len(data)
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(self.room + 1)
        except (OSError, EOFError, zlib.error):
            raise Failure(
                f"{source}: the gzip data is damaged or cut short; "
                "was it passed through something that takes only text?"
            ) from None
        self.charge(len(data), source)
        return data

    def decode(self, data: bytes, source: str, depth: int = 0) -> Table | None:
        if depth > limits.NESTING:
            raise Failure(f"{source}: {limits.TOO_DEEP}")
        if data.startswith(GZIP_MAGIC):
            return self.decode(self.gunzip(data, source), source, depth + 1)
        if start := re.match(_MIME_START, data):
            from ebc_core.userdata import mime

            parts = mime.parts(data[start.end() :], source)
            found = [self.decode(body, name, depth + 1) for name, body in parts]
            tables = [table for table in found if table is not None]
            return merge(tables) if tables else None
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise Failure(f"{source}: line {line} is not UTF-8; save the file as UTF-8") from None
        try:
            return _json(text) if re.match(r"\s*\{", text) else _toml(text, source)
        except Failure as failure:
            from ebc_core.userdata import foreign

            raise Failure(f"{source}: {foreign.identify(text) or failure}") from None


def _json(text: str) -> Table | None:
    if json_reader.loads(text):
        raise Failure("this is JSON; write TOML with a [settings] table")
    return None


def _toml(text: str, source: str) -> Table | None:
    document = toml_reader.loads(text)
    if not document:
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
