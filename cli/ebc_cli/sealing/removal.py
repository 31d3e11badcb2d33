"""One thing that sealing removes. All are found first, so that a dry run can list them."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from ebc_core.runtime import erase, files, mounts, node, report, selinux
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.plain_files import lines
from ebc_core.settings.tree import clean_path


class Removal(NamedTuple):
    kind: str
    what: str
    path: str  # The file or the folder that it changes.
    carry_out: Callable[[], object]
    part: str = ""  # Where only a part of the file goes: its line, or its user.


def of_paths(kind: str, *paths: str) -> Iterator[Removal]:
    """Remove those of the paths that exist. A folder goes with all that is in it."""
    for path in (name for each in paths for name in (_unfinished(each), each)):
        if os.path.lexists(real := node.path(path, follow=False)):
            if mounts.at_or_below(real) and not os.path.islink(real):
                raise Failure(f"{path} cannot be removed, since it holds a mount; unmount that")
            yield Removal(kind, path, path, partial(_erase, real))


def _unfinished(path: str) -> str:
    """Return the path at which a killed write of this one leaves its content."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, files.temporary_name(name))


def of_lines(kind: str, path: str, unwanted: Collection[str]) -> Iterator[Removal]:
    if unwanted:
        what = f"{report.count(len(unwanted), 'line')} of {path}"
        yield Removal(kind, what, path, partial(remove_lines, path, unwanted), what)


def remove_lines(path: str, unwanted: Collection[str]) -> None:
    if os.path.exists(node.path(path)):  # The whole file may have gone by now.
        rewrite(path, [line for line in lines(path) if line not in unwanted])


def is_within(path: str, places: Iterable[str]) -> bool:
    return f"{path}/".startswith(tuple(f"{each.rstrip('/')}/" for each in places))


def resolved(path: str) -> str:
    """Return the path of the node that has no link in its folders."""
    folder, name = os.path.split(clean_path(path))
    return clean_path(f"/{os.path.realpath(node.path(folder)).removeprefix(node.root())}/{name}")


def _erase(real: str) -> None:
    folder, name = posixpath.split(real)
    if not os.path.isdir(folder):  # It has gone with all that was in it.
        return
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
