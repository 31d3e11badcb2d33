"""`blame`: which layers asked for a path, what they overrode, and whether it has changed since."""

import hashlib
import os
import posixpath
import stat
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ebc_cli import explain
from ebc_cli.show import delivered_layers
from ebc_core import state
from ebc_core.runtime import log, node, report
from ebc_core.runtime.errors import Failure
from ebc_core.settings.merge import PATH_TABLES, merge
from ebc_core.settings.setting_files import entries, written_by
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, clean_path, dotted, lookup
from ebc_core.state.given import Written
from ebc_core.state.given import read as read_given

_Key = tuple[str, ...]
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


class Blame(NamedTuple):
    path: str  # With the links that lead to it resolved.
    record: Written | None
    changes: list[str]  # How it differs from the record now.
    layers: list[Layer]
    origins: list[explain.Origin]  # Of the keys in force.
    displaced: list[explain.Origin]  # Of the keys that another way of giving the path has beaten.


def collect(given: str, reveal: bool) -> Blame:
    if not given.startswith("/") and not node.is_live():
        raise Failure("under --root, give the path as the node sees it, starting with /")
    given = posixpath.join(os.getcwd(), given) if not given.startswith("/") else given
    path, known = _resolved(given, follow=False), read_given().paths
    layers = delivered_layers() if state.exists(state.SETTINGS) else []
    keys = _keys_for({clean_path(given), path}, layers)
    if path not in known and not keys:
        path = _resolved(given, follow=True)
        keys = _keys_for({path}, layers)
    if record := known.get(path):
        is_delivered = record.origin == state.SETTINGS
        keys = {*keys, *map(tuple, record.keys)} if is_delivered else set()
    elif not keys:
        raise Failure(f"ebc-apply has not written {given}, and no delivered setting names it")
    merged = merge(layer.settings for layer in layers)
    origins = explain.origins(_only(merged, keys), layers, (), reveal)
    displaced = [
        origin
        for layer in layers
        for gone in [{key for key in keys if lookup(merged, *key) is None}]
        for origin in explain.origins(_only(layer.settings, gone), [layer], (), reveal)
    ]
    changes = list(_changes(path, record)) if record else []
    return Blame(path, record, changes, layers, origins, displaced)


def _resolved(given: str, follow: bool) -> str:
    folder, name = (given, "") if follow else posixpath.split(given.rstrip("/"))
    real = os.path.realpath(node.path(folder or "/"))
    return posixpath.normpath(posixpath.join("/", os.path.relpath(real, node.root()), name))


def _keys_for(spellings: set[str], layers: Sequence[Layer]) -> set[_Key]:
    """Return the keys of any layer that name the path, or plainly stand for it."""
    keys: set[_Key] = set()
    for layer in layers:
        for kind in PATH_TABLES:
            named = (path for path, _ in entries(layer.settings, "provision", kind))
            keys |= {("provision", kind, path) for path in named if clean_path(path) in spellings}
        keys |= {key for path, key in written_by(layer.settings) if path in spellings}
    return keys


def _only(settings: Table, keys: set[_Key]) -> Table:
    tables = []
    for key in sorted(keys):
        if (value := lookup(settings, *key)) is not None:
            for name in reversed(key):
                value = {name: value}
            tables.append(value)
    return merge(tables, keep_rivals=True)


def _changes(path: str, record: Written) -> Iterator[str]:
    real = node.path(path, follow=False)
    if not os.path.lexists(real):
        yield from () if record.kind == "removed" else ["it is gone"]
        return
    found = os.lstat(real)
    if (kind := _KINDS.get(stat.S_IFMT(found.st_mode), "special file")) != record.kind:
        yield f"it is a {kind} now"
        return
    if kind == "file":
        with open(real, "rb") as file:
            if not record.has_digest(hashlib.file_digest(file, "sha256").hexdigest()):
                yield f"its content differs (last modified {report.timestamp(found.st_mtime)})"
    if kind == "link" and not record.has_digest(
        hashlib.sha256(os.readlink(os.fsencode(real))).hexdigest()
    ):
        yield "its target differs"
    if (mode := stat.S_IMODE(found.st_mode)) != record.mode:
        yield f"its mode is {mode:04o}, and was {record.mode:04o}"
    if (found.st_uid, found.st_gid) != (record.uid, record.gid):
        yield f"its owner is {found.st_uid}:{found.st_gid}, and was {record.uid}:{record.gid}"


def as_json(blame: Blame) -> str:
    record = blame.record
    found: dict[str, Any] = {
        "path": blame.path,
        "written": record.kind if record else None,
        "origin": record.origin if record else None,
        "changed": bool(blame.changes) if record else None,
        "changes": blame.changes,
        "settings": explain.as_data(blame.origins),
        "displaced": explain.as_data(blame.displaced),
    }
    return report.as_json(found)


def as_text(blame: Blame) -> str:
    winners = {origin.winner.provider for origin in blame.origins}
    rows = [(layer.name, layer.desc) for layer in blame.layers if layer.name in winners]
    lines = [_headline(blame), *([report.columns(rows, "  ")] if rows else []), _verdict(blame)]
    if blame.origins:
        lines.append(explain.as_commented_toml(blame.origins))
    if blame.displaced:
        lines += ["", "It overrides these, which gave the same path in another way:"]
        lines += [
            f"  {dotted(('settings', *origin.path))}  # {origin.winner.source()}"
            for origin in blame.displaced
        ]
    return log.printable("\n".join(lines))


def _headline(blame: Blame) -> str:
    if (record := blame.record) is None:
        return f"{blame.path} is named by the settings of:"
    done = f"{blame.path} was {'removed' if record.kind == 'removed' else 'written'}"
    if record.origin != state.SETTINGS:
        return f"{done} by ebc-apply from {record.origin or 'a stream'}, and not by a layer."
    if not blame.origins:
        return f"{done} for earlier settings. The latest no longer mention it."
    return f"{done} for the settings of:"


def _verdict(blame: Blame) -> str:
    if blame.record is None:
        return (
            "No write is on record: it was as the settings ask already, "
            "or they have not been applied."
        )
    since = f"has CHANGED since: {'; '.join(blame.changes)}" if blame.changes else "is unchanged"
    if blame.origins and not state.exists(state.APPLIED):
        return f"It {since}. The settings below are the latest, and have not been applied in full."
    return f"It {since}."
