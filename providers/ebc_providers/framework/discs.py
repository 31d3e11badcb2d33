"""Finding files on a mounted disc."""

import os

from ebc_core.runtime import node


def names(folder: str) -> list[str]:
    """What a folder holds, or nothing if it does not exist. A link to nothing is an error."""
    if not os.path.lexists(node.path(folder, follow=False)):
        return []
    return sorted(os.listdir(node.path(folder)))


def folded(name: str) -> str:
    """A name without what ISO 9660 may do to it: capitals, underscores, a version, a last dot."""
    return name.lower().replace("-", "_").partition(";")[0].rstrip(".")
