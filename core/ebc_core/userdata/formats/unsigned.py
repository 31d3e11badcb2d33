"""User data without a signature, where only signed user data counts. None of it is parsed."""

import re

from ebc_core.runtime.errors import Failure
from ebc_core.userdata.parts import Part
from ebc_core.userdata.pieces import SEPARATOR, Context, Item, Piece

_EMPTY = rb"(?:\xef\xbb\xbf)?\s*+(?:#cloud-config\s*+)?(?:\{\s*+\}\s*+)?"  # As a seed must have it.
_MANGLED = rb"BEGIN SIGNED USER DATA|\A\s*LS0tLS1CRUdJTiBTSUdORUQg"


def read(piece: Piece, context: Context) -> list[Item]:
    if re.fullmatch(_EMPTY, piece.data):
        return []
    # `ebc-publish` puts this between files that were signed apart. Alone, it is no user data.
    if piece.data.strip() == SEPARATOR.strip() and context.has_signed_piece:
        return [Part(piece.name, {})]
    if re.search(_MANGLED, piece.data[:4096].replace(b"\0", b"")):
        raise Failure(
            f"{piece.name}: a signed document must start with its BEGIN line, and be neither "
            "UTF-16 nor base64; pass it on as `ebc-publish` wrote it"
        )
    other_way = ", or give its hash in the config that refers to it" if piece.urls else ""
    raise Failure(
        f"{piece.name}: this is not signed, and {context.origin.signers} allows only signed user "
        f"data; sign it with `ebc-publish pack --sign KEY`{other_way}"
    )
