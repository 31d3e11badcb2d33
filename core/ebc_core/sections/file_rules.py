"""The rules for paths that span entries, or need more than a type."""

import posixpath

from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.settings.merge import PATH_TABLES
from ebc_core.settings.tree import KeyPath, clean_path

# Linux's limits, in bytes.
LONGEST_NAME = 255
LONGEST_PATH = 4095


def _check_paths(provision: Provision) -> None:
    claimed: dict[str, tuple[str, str]] = {}
    for kind in PATH_TABLES:
        for path in getattr(provision, kind):
            if (first := claimed.setdefault(clean_path(path), (kind, path))) != (kind, path):
                message = f"{place(*first)} and {place(kind, path)} are one path; keep one"
                raise invalid(message, first, (kind, path))
    for path, entry in claimed.items():
        while (path := posixpath.dirname(path)) != "/":
            if path in claimed and claimed[path][0] != "directories":
                message = f"{place(*entry)} is under {place(*claimed[path])}, not a directory"
                raise invalid(message, entry, claimed[path])


def check(provision: Provision) -> None:
    for kind in PATH_TABLES:
        for path in getattr(provision, kind):
            check_length((kind, path), path)
    for path, link in provision.links.items():
        if len(link.target.encode(errors="replace")) > LONGEST_PATH:
            key = ("links", path, "target")
            raise invalid(f"{place(*key)} is over {LONGEST_PATH} bytes long; shorten it", key)
    _check_paths(provision)
    _check_hard_links(provision)


def check_length(key: KeyPath, path: str) -> None:
    """Refuse a path that is too long. The types count characters, and the kernel counts bytes."""
    encoded = path.encode(errors="replace")
    if max(map(len, encoded.split(b"/"))) > LONGEST_NAME:
        raise invalid(f"{place(*key)} has a name of over {LONGEST_NAME} bytes; shorten it", key)
    if len(encoded) > LONGEST_PATH:
        raise invalid(f"{place(*key)} is over {LONGEST_PATH} bytes long; shorten it", key)


def _check_hard_links(provision: Provision) -> None:
    """Refuse a target that these very settings keep from being a file."""
    hard = {_normal(path): path for path, link in provision.links.items() if link.hard}
    if not hard:
        return
    targets = {
        path: _normal(posixpath.join(posixpath.dirname(path), provision.links[given].target))
        for path, given in hard.items()
    }
    files = {_normal(path) for path in provision.files}
    directories = {"/", *map(_normal, provision.directories)}
    for path in (*directories, *files, *map(_normal, provision.links)):
        while (path := posixpath.dirname(path)) not in directories:
            directories.add(path)
    ending_in_a_file: set[str] = set()
    for path, target in targets.items():
        key = ("links", hard[path])
        if target in directories:
            raise invalid(f"{place(*key)} is a hard link to a directory; use a symbolic link", key)
        while (target := posixpath.dirname(target)) not in directories:
            if target in files:
                raise invalid(
                    f"{place(*key)} is a hard link to a path under a file; correct its target", key
                )
        chain = set()
        while path in targets and path not in ending_in_a_file:
            if path in chain:
                raise invalid(
                    f"{place(*key)} is in a loop of hard links; give a file as its target", key
                )
            chain.add(path)
            path = targets[path]
        ending_in_a_file |= chain


def _normal(path: str) -> str:
    return posixpath.normpath(clean_path(path))
