"""How each envelope and format is recognised. A new one is a module and a row.

The module has a function `read(piece, context)`, which returns the items inside the piece, lowest
priority first. It is imported only when user data needs it, since most boots need one or two.
"""

import re
from collections.abc import Callable, Sequence
from importlib import import_module

from ebc_core.userdata.pieces import Context, Item, Piece

# What an editor or a heredoc may put before the first word.
_LEAD = rb"(?:\xef\xbb\xbf)?\s*+"

# A module, and a pattern for the start of the data. The first row that matches counts.
_KINDS = (
    ("envelopes.gzip", rb"\x1f\x8b"),
    ("envelopes.mime", _LEAD + rb"(?i:content-[a-z-]+|mime-version):"),
    ("formats.ignition.reader", _LEAD + rb"\{"),
    ("formats.toml", rb""),
)


def reader_for(data: bytes) -> Callable[[Piece, Context], Sequence[Item]]:
    module = next(module for module, start in _KINDS if re.match(start, data))
    read: Callable[[Piece, Context], Sequence[Item]] = import_module(f"{__package__}.{module}").read
    return read
