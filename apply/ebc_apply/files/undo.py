"""Undoing what failed settings did to the files on which the network and the logins depend."""

import base64
import re
from collections.abc import Sequence

from msgspec import Struct

from ebc_apply.files import live
from ebc_apply.job import Action, Job
from ebc_apply.tree import commit, content, history
from ebc_apply.tree.view import Change, Item, Tree
from ebc_core import state
from ebc_core.runtime import node
from ebc_core.state import in_force

_GIVING = (
    r"/etc/(sudoers\.d|ssh/sshd_config\.d|netplan|network/interfaces\.d|systemd/network"
    r"|NetworkManager/system-connections|sysconfig/network-scripts)/.+|.*/\.ssh/authorized_keys2?"
    r"|/etc/doas\.conf"
)
# These can close the way in too.
_STEERING = (
    r"/etc/(sudoers|hosts|resolv\.conf|nsswitch\.conf|nologin)"
    r"|/etc/(ssh|pam\.d|security|network|NetworkManager)/.+"
)


class _Before(Struct):
    kind: str
    mode: int
    uid: int
    gid: int
    target: str
    content: str  # In Base64.


class _Record(Struct):
    paths: dict[str, _Before | None] = {}  # None where there was nothing.


def gives_a_way_in(path: str) -> bool:
    """Tell whether a file at this path gives a network, a login or sudo."""
    return bool(re.fullmatch(_GIVING, path))


def keep(changes: Sequence[Change]) -> None:
    """Save what is at each such path that an entry under `files` or `links` is about to change."""
    record = state.read_struct(in_force.UNDO, _Record) or _Record()
    for change in changes:
        is_entry = any(
            key[:2] in (("provision", "files"), ("provision", "links")) for key in change.keys
        )
        is_folder = any(item and item.kind == "directory" for item in (change.old, change.new))
        if is_entry and not is_folder and re.fullmatch(f"{_GIVING}|{_STEERING}", change.path):
            record.paths.setdefault(change.path, _saved(change.old) if change.old else None)
    if record.paths:
        state.write_struct(in_force.UNDO, record)


def _saved(item: Item) -> _Before:
    data = base64.b64encode(b"".join(content.chunks(item.content))).decode()
    return _Before(item.kind, item.mode, item.uid, item.gid, item.target, data)


def put_back(job: Job) -> list[Action]:
    tree = Tree()
    for path, old in (state.read_struct(in_force.UNDO, _Record) or _Record()).paths.items():
        if old is None:
            tree.put(path, None)
        else:
            data = (base64.b64decode(old.content),) if old.kind == "file" else ()
            tree.put(path, Item(old.kind, old.mode, old.uid, old.gid, data, old.target))
    history.note(job, changes := tree.changes())
    commit.commit(changes)
    state.remove(in_force.UNDO)  # It may hold a secret, which is back in its own file now.
    if node.is_live():
        live.activate([change.path for change in changes], ())
    return [Action(change.action, change.path) for change in changes]
