"""Decoding user data a second time, with each damaged piece cut down to what can be read."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from ebc_core.runtime import deadline, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings import way_in
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table
from ebc_core.userdata.decode import decode
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context, Item, Piece

_Read = Callable[[Piece, Context], Sequence[Item]]
_SECONDS_FOR_DOWNLOADS = 15
# A cloud-config whose first line is missing or misspelt.
_WITHOUT_HEADER = r"(?:\s*+(?:#(?!!).*+|---))*+\s*+[\w-]++:\s"

_FENCED = r"\s*+```.*+\n((?s:.*?))(?:\n```|\Z)"  # As it is copied from a page in Markdown.


def salvage(documents: Mapping[Origin, Mapping[str, bytes]], fetch: bool) -> Table:
    """Return the way in that these documents give. Each is under the origin that first read it."""
    tables = []
    with log.errors_only(), deadline.at_most(_SECONDS_FOR_DOWNLOADS):
        for failed, name, data in ((x, *each) for x in documents for each in documents[x].items()):
            origin = Origin(
                failed.facts,
                on_node=failed.on_node,
                at_boot=failed.at_boot,
                is_plan=failed.uses_examples,
                finds_all_errors=True,
                is_trusted=failed.is_trusted,
            )
            origin.salvage, origin.answers = _readable, failed.answers
            with suppress(Failure, OSError):
                tables.append(decode(data, name, fetch, origin) or {})
    return way_in.of_user_data(merge(tables))


def _readable(read: _Read, piece: Piece, context: Context) -> list[Item]:
    kind = read.__module__.removeprefix("ebc_core.userdata.")
    text = re.sub(r"\r\n?", "\n", piece.data.decode("utf-8-sig", errors="replace"))
    items: list[Item] = []
    match kind:
        case "envelopes.gzip" | "envelopes.mime" | "formats.cloud_config.archive":
            items += read(piece, context)
        case "envelopes.signed" | "envelopes.age":
            items += read(piece, context)
        case "envelopes.include":
            for line in text.split("\n"):
                with context.going_on_after_error():
                    items += read(piece._replace(data=line.encode()), context)
        case "envelopes.template":
            try:
                items += read(piece, context)
            except Failure:
                items.append(piece.inner(b"\n".join(_rendered(read, piece, text, context))))
        case "formats.toml" if fenced := re.match(_FENCED, text):
            items.append(piece.inner(fenced[1].encode()))
        case "formats.json":
            from ebc_core.userdata.salvage import json_text

            items += json_text.items(piece, text, context)
        case "formats.butane.reader":
            from ebc_core.userdata.salvage import butane

            items += butane.items(piece, text, context)
        case "formats.toml" if not re.match(_WITHOUT_HEADER, text):
            from ebc_core.userdata.salvage import toml_text

            items.append(context.part(piece._replace(data=b""), toml_text.settings(text)))
        case "formats.toml" | "formats.cloud_config.reader":
            from ebc_core.userdata.salvage import cloud_config

            items += cloud_config.items(piece, text, context)
    return items


def _rendered(read: _Read, piece: Piece, text: str, context: Context) -> Iterator[bytes]:
    """Render a cloud-config block by block, as far as no open tag can change its meaning."""
    from ebc_core.userdata.salvage import cloud_config, yaml_text

    if not re.match(r"\s*##.*\s+#cloud-config\s", text):
        return
    yield b"#cloud-config"
    for block in yaml_text.top_level_blocks(text):
        try:
            for each in read(piece._replace(data=block.encode()), context):
                yield each.data if isinstance(each, Piece) else b""
        except Failure:
            if "{%" in block or ("{#" in block and "#}" in text):
                return
            if (key := yaml_text.key_of(block)) in cloud_config.NAME_THE_DEFAULT_USER:
                yield f"{key}: [".encode()  # It stays damaged.
