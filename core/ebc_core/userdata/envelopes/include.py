"""`#include` and `#include-once`: more user data, with one URL on each line."""

import re
from urllib.parse import unquote

from ebc_core.net import resource
from ebc_core.net.options import Resource
from ebc_core.runtime import limits, log, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.userdata.pieces import Context, Item, Piece, Reference


def read(piece: Piece, context: Context) -> list[Item]:
    found: list[Item] = []
    for number, line in enumerate(piece.text().split("\n"), 1):
        url = re.sub(r"(?i)^#include(-once)?(?!\S)", "", line.strip()).strip()
        if not url or url.startswith("#"):
            continue
        context.has_includes = True
        try:
            context.count_part()
            if local := re.match(r"(?i)(?:file://(?:localhost)?)?(/.*)", url):
                found += _local_file(unquote(local[1]), piece, context)
            else:
                resource.check(Resource(url))
                found.append(Reference(piece._replace(data=b""), Resource(url)))
        except (Failure, OSError) as error:
            raise Failure(f"{piece.name}, line {number}: {describe_error(error)}") from None
    return found


def _local_file(path: str, parent: Piece, context: Context) -> list[Piece]:
    if "\0" in path:
        raise Failure("the path holds a NUL byte")
    if not context.origin.on_node:
        log.warn(f"{parent.name}: {path} is not checked or converted, since it is on the machine")
        return []
    parent.check_reference(path, path)
    if (data := limits.read_node_file(path)) is None:
        _await(path, context)
        return []
    context.budget.charge(len(data), path)
    return [parent.referenced(path, path, data)]


def _await(path: str, context: Context) -> None:
    """Have the boot gather again once the boothooks have run, which may write this file."""
    has_boothook = any(command.get("when") == "early" for command in context.scripts.values())
    if not (has_boothook and context.origin.at_boot) or context.origin.is_vendor_data:
        raise Failure(f"there is no file {path}, and no boothook before this could write it")
    if node.is_live() and not context.origin.uses_examples:
        log.info(f"{path} is to be read after the boothooks")
    else:
        log.warn(f"{path} is left out, since no boothook is run here to write it")
    context.for_scripts.setdefault("awaited-includes", {})[path] = True
