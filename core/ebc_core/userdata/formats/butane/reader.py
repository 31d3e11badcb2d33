"""One Butane config as the decoder sees it: the Ignition config that it stands for."""

import json
from collections.abc import Sequence

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, lookup
from ebc_core.userdata.formats import yaml_reader
from ebc_core.userdata.formats.butane import document, shorthands
from ebc_core.userdata.formats.butane.local_files import LocalFiles
from ebc_core.userdata.formats.ignition import config as ignition
from ebc_core.userdata.formats.ignition import initramfs, reader
from ebc_core.userdata.pieces import Context, Item, Piece


def read(piece: Piece, context: Context) -> Sequence[Item]:
    text, origin = piece.text(), context.origin
    try:
        given = yaml_reader.loads(text, all_text=True, budget=context.budget)
    except Failure as failure:
        raise Failure(f"{piece.name}: {failure}") from None
    if not isinstance(given, dict):
        raise Failure(f"{piece.name}: a Butane config must be a mapping, with variant and version")
    local = LocalFiles(piece.folder, context.budget)
    config = as_ignition(given, piece.name, local)
    config.body.pop("kernelArguments", None)
    if piece.folder is not None:
        origin.as_ignition[piece.name] = json.dumps(config.body, separators=(",", ":")).encode()
    if local.are_used:
        origin.with_local_files.add(piece.name)
        log.info(f"{piece.name} has local files, so a boot needs it from ebc-publish or convert")
    return reader.items(config, piece, context)


def as_ignition(given: Table, source: str, local: LocalFiles) -> ignition.Config:
    """Translate a config. What is at fault in it is left out, and listed in the result."""
    config = document.parse(given, source)
    needs = initramfs.needs(config.body, source)
    if initramfs.asks(config.body.pop("bootDevice", {}) | {"layout": None}):
        needs.append((("bootDevice",), ""))
    for path, which in needs:
        ignition.fault(config, document.as_written(path), f"{which} {initramfs.REASON}".lstrip())
    if filesystems := lookup(config.body, "storage", "filesystems"):
        filesystems[:] = filter(None, filesystems)  # One that only describes the root is empty now.
    shorthands.expand(config, local)
    return config
