"""The parts that reach into cloud-init itself, and so have no meaning without it."""

import re

from ebc_core.userdata.formats.cloud_config import unsupported
from ebc_core.userdata.parts import Part
from ebc_core.userdata.pieces import Context, Item, Piece

_NAMES = "cloud-config-jsonp|part-handler|upstart-job"


def read(piece: Piece, context: Context) -> list[Item]:
    name = re.search(_NAMES, f"{piece.text().lstrip()[:20].lower()} {piece.declared_type}")
    assert name
    return [Part(piece.name, unsupported.as_settings(name[0], piece.name, context.origin))]
