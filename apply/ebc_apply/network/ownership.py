"""Which settings gave each of our network files, so that each origin takes back only its own."""

import fnmatch
import posixpath
from collections.abc import Collection

import msgspec

from ebc_apply.network import fallback, foreign_files, links
from ebc_apply.network.fitting import Fitted
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import cloud_init, network_files
from ebc_core.state import instance


class Record(msgspec.Struct):
    """It exists while files of ours may. An origin is a settings file, or None for a stream."""

    origin: str | None  # It gave the files that `owners` lacks.
    in_force: bool = False  # Whether the manager has been told of them.
    owners: dict[str, str | None] = {}  # The origin of each entry's file, by path.
    fallback_for: list[str | None] | None = None  # The origins that ask for the fallback.


def read(written: Collection[str], origin: str | None) -> Record:
    """Return the record, completed for these files. Without one, they are this origin's."""
    record = state.read_struct(state.NETWORK_RECORD, Record) or Record(origin, in_force=True)
    entries = [path for path in written if path in record.owners or path not in fallback.PATHS]
    record.owners = {path: record.owners.get(path, record.origin) for path in entries}
    if record.fallback_for is None:
        record.fallback_for = [record.origin] if len(entries) < len(written) else []
    return record


def written(tree: Tree) -> list[str]:
    """Return the paths of our files, as a plan's earlier phases would have left them too."""
    return [
        path
        for prefix in network_files.PREFIXES
        for name in tree.names(posixpath.dirname(prefix))
        if (path := f"{posixpath.dirname(prefix)}/{name}").startswith(prefix)
        and (item := tree.get(tree.resolve(path)))
        and item.kind == "file"
        and (tree.read(path) or "").startswith(network_files.HEADER)
    ]


def of_others(
    record: Record, origin: str | None, fitted: Fitted, tree: Tree
) -> dict[str, str | None]:
    """Return the files of other origins that stay: all but those for the links in `fitted`."""
    others = {p: owner for p, owner in record.owners.items() if origin is None or owner != origin}
    present = links.present() or []
    taken = {link.name for found in fitted.found.values() for link in found}
    replaced = {key for _, key, _ in fitted.network.devices()} | {
        _key(path)
        for path in others
        if path.endswith((".network", ".nmconnection", ".yaml"))
        and taken & foreign_files.ours(path, tree).links(present)
    }
    return {path: owner for path, owner in others.items() if _key(path) not in replaced}


def _key(path: str) -> str:
    return path.partition("early-boot-config-")[2].rpartition(".")[0].partition(",")[0]


def drop_cloud_inits(tree: Tree) -> None:
    """Plan to remove the files that cloud-init wrote for an earlier instance."""
    if not instance.generation() or cloud_init.is_enabled():
        return
    for folder, pattern in map(posixpath.split, network_files.OF_CLOUD_INIT):
        for name in fnmatch.filter(tree.names(folder), pattern):
            tree.put(tree.resolve(f"{folder}/{name}"), None)
