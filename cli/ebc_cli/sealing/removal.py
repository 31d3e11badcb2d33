"""One thing that sealing removes. All are found first, so that a dry run can list them."""

import os
import posixpath
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ebc_core.runtime import erase, files, mounts, node, selinux
from ebc_core.runtime.errors import Failure


class Removal(NamedTuple):
    kind: str
    what: str
    path: str  # The file or the folder that it changes.
    carry_out: Callable[[], object]
    key: str = ""  # Where only one SSH key leaves the file.


def of_paths(kind: str, *paths: str) -> Iterator[Removal]:
    """Remove those of the paths that exist. A folder goes with all that is in it."""
    for path in paths:
        if os.path.lexists(real := node.path(path, follow=False)):
            if mounts.at_or_below(real) and not os.path.islink(real):
                raise Failure(f"{path} cannot be removed, since it holds a mount; unmount that")
            yield Removal(kind, path, path, partial(_erase, real))


def _erase(real: str) -> None:
    folder, name = posixpath.split(real)
    with files.opened_directory(folder) as parent:
        erase.remove(parent, name)
        os.fsync(parent)


def rewrite(path: str, lines: list[str]) -> None:
    """Replace a file's content. It keeps its mode and its owner."""
    found = os.stat(real := os.path.realpath(node.path(path)))
    data = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
    files.write(real, data, found.st_mode & 0o7777, owner=(found.st_uid, found.st_gid))
    if node.is_live():
        selinux.relabel([real])
