"""A MIME part whose type and content are both unknown. Another program may read it."""

from ebc_core.runtime import log
from ebc_core.userdata.pieces import Context, Item, Piece


def read(piece: Piece, _: Context) -> list[Item]:
    if piece.declared_type == "application/node.eks.aws":
        log.info(f"{piece.name} is left to nodeadm, which reads the user data itself")
        return []
    log.warn(
        f"{piece.name} is skipped, since its type is unknown; "
        "if it is a cloud-config or a script, start it with #cloud-config or #!"
    )
    return []
