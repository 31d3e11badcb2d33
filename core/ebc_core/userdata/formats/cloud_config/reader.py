"""One cloud-config as the decoder sees it, and a run of them as settings."""

import re
from typing import NamedTuple

from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.cloud_config import keys, merging, value
from ebc_core.userdata.pieces import Context, Document, Piece


class _Config(NamedTuple):
    content: value.Value
    rules: merging.Rules | None


def read(piece: Piece, context: Context) -> list[Document]:
    document = value.parse(piece, context)
    text = document.part.text
    if not document.is_given:
        if re.match(r"(?i)\s*#cloud-config[ \t\\]+\S", text):
            raise Failure(
                f"{piece.name}: this is a cloud-config on one line; were its line breaks lost?"
            )
        return []
    if re.search(r"(?im)^## *template: *jinja", text[:1000]) and re.search(r"\{[{%]", text):
        document.warn("is not rendered: `## template: jinja` must be the very first line")
    entries = document.entries()
    absent = document.holding(None)
    own = [entries.pop(key, absent) for key in ("merge_how", "merge_type")]
    header = value.Value(piece.merge_type, document.part, 1, ("Merge-Type",))
    rules = merging.rules(own[0] if own[0].is_given else own[1], header)
    return [Document(_Config(document.holding(entries), rules), _translate)]


def _translate(configs: list[_Config], context: Context) -> Table:
    merged = configs[0].content.holding({})
    for config in configs:
        merged = merging.join(merged, config.content, config.rules)
    return keys.translate(merged, context)
