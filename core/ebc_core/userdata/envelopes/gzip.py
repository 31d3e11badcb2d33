"""gzip."""

import gzip
import io
import zlib

from ebc_core.runtime import limits
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.pieces import Context, Piece

GZIP_MAGIC = b"\x1f\x8b"


def read(piece: Piece, context: Context) -> list[Piece]:
    return [piece.inner(gunzip(piece.data, piece.name, context.budget))]


def gunzip(data: bytes, source: str, budget: Budget) -> bytes:
    """Decompress data that has been charged to the budget, and charge the result in its place."""
    budget.room += len(data)
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(budget.room + 1)
    except (OSError, EOFError, zlib.error):
        raise Failure(
            f"{source}: the gzip data is damaged or cut short; "
            "was it passed through something that takes only text?"
        ) from None
    budget.charge(len(data), source)
    budget.unpacked += len(data)
    if budget.unpacked > limits.UNPACKED:
        raise Failure(
            f"{source}: its layers of gzip are together over the limit of "
            f"{limits.UNPACKED >> 20} MiB; compress it once"
        )
    return data
