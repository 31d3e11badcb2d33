"""Looking into files of the node that any user may have replaced, such as authorized_keys."""

import os

from ebc_core.runtime import node


def lines(name: str) -> list[str]:
    """Empty where there is no regular file. A pipe in its place must not hold us up."""
    if not os.path.isfile(path := node.path(name)):
        return []
    with open(path, encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        return [line.removesuffix("\n") for line in file]


def names(folder: str) -> list[str]:
    """The whole paths of what is in a folder, which need not exist."""
    path = node.path(folder)
    found = os.listdir(path) if os.path.isdir(path) else []
    return [f"{folder.rstrip('/')}/{name}" for name in sorted(found)]
