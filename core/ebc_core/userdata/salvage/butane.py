"""Reading the logins and the network out of a damaged Butane config."""

import json
import textwrap

from ebc_core.runtime.errors import Failure
from ebc_core.userdata.formats.butane import reader
from ebc_core.userdata.formats.butane.local_files import LocalFiles
from ebc_core.userdata.pieces import Context, Item, Piece
from ebc_core.userdata.salvage import json_text, yaml_text


def items(piece: Piece, text: str, context: Context) -> list[Item]:
    """Translate the blocks that can be read, and salvage the result as any Ignition config."""
    yaml = yaml_text.Reader()
    try:
        blocks = [yaml.whole(text)]
    except Failure:
        blocks = list(map(yaml.readable, yaml_text.top_level_blocks(textwrap.dedent(text))))
    given = {key: x for each in blocks if isinstance(each, dict) for key, x in each.items()}
    given |= {"variant": "fcos", "version": "1.7.0"}
    config = reader.as_ignition(given, piece.name, LocalFiles(None, context.budget))
    return json_text.items(piece, json.dumps(config.body), context)
