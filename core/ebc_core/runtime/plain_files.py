"""Looking into files of the node that any user may have replaced, such as authorized_keys."""

import os

from ebc_core.runtime import node


def read(name: str) -> str | None:
    """Return a regular file's text, or None. A pipe in its place must not hold us up."""
    if not os.path.isfile(path := node.path(name)):
        return None
    with open(path, encoding="utf-8", errors="surrogateescape", newline="\n") as file:
        return file.read()


def lines(name: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if (text := read(name)) else []


def names(folder: str) -> list[str]:
    """Return the names in a folder, which need not exist."""
    return sorted(os.listdir(path)) if os.path.isdir(path := node.path(folder)) else []


def paths_in(folder: str) -> list[str]:
    return [f"{folder.rstrip('/')}/{name}" for name in names(folder)]
