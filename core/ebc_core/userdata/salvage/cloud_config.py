"""Cutting a cloud-config down to those of its logins and network that can be translated."""

import itertools
import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from ebc_core.runtime.errors import Failure
from ebc_core.settings import way_in
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.cloud_config import near_misses, reader
from ebc_core.userdata.origin import Origin
from ebc_core.userdata.pieces import Context, Document, Piece
from ebc_core.userdata.salvage import yaml_text, yaml_typos

NAME_THE_DEFAULT_USER = ("user", "system_info")
_OF_THE_DEFAULT_USER = ("ssh_authorized_keys", "ssh_import_id")
_DIVISIBLE = ("users", "groups", *NAME_THE_DEFAULT_USER, *_OF_THE_DEFAULT_USER)
_WHOLE = (
    *("network", "write_files", "disable_root", "ssh_deletekeys", "reporting"),
    *("merge_how", "merge_type"),
)
_PASSWORDS = ("passwd", "hashed_passwd", "plain_text_passwd")
_MOST_TRIALS = 1000


def items(piece: Piece, text: str, context: Context) -> list[Document]:
    # What has an anchor may be there only to be used elsewhere, for some other user.
    blocks = yaml_text.top_level_blocks(text)
    anchored = {yaml_text.key_of(x) for x in blocks if re.search(r"[\s\[]&\w", x)}
    given, kept, trials = _respelt(_entries(text), anchored), {}, _Trials()
    if isinstance(user := given.get("user"), dict):
        given["user"] = _respelt(user)
    if isinstance(files := given.get("write_files"), list):
        files = (x for x in files if isinstance(x, dict) and way_in.is_needed(str(x.get("path"))))
        given["write_files"] = [x for x in files if trials.passes({"write_files": [x]})]
    if isinstance(users := given.get("users"), list):  # `name` may be what is misspelt.
        for user, after in itertools.pairwise(users):  # A key that is indented like a user.
            last = [*user.items()][-1:] if isinstance(user, dict) else []
            if (
                last == [(near_misses.KEY_LIST, None)]
                and isinstance(after, str)
                and yaml_typos.is_key(after)
            ):
                user[near_misses.KEY_LIST] = [after]
        given["users"] = [_respelt(x) for x in users if not isinstance(x, dict) or "name" in x]
    elif isinstance(users, dict):
        given["users"] = {name: _respelt(user) for name, user in users.items()}
    for key in given.keys() & {*_DIVISIBLE, *_WHOLE}:
        if key in _DIVISIBLE:
            value = trials.pruned(_without_passwords(given[key]), lambda x, key=key: {key: x})  # type: ignore[misc]
        else:
            value = given[key] if trials.passes({key: given[key]}) else None
        if value is not None:
            kept[key] = value
    if any(given.get(key) and not kept.get(key) for key in NAME_THE_DEFAULT_USER):
        # These keys were written for a user whose name is not known.
        kept = {key: value for key, value in kept.items() if key not in _OF_THE_DEFAULT_USER}
        if isinstance(users := kept.get("users"), list):
            kept["users"] = [x for x in users if isinstance(x, str) or _has_own_name(x)]
    return reader.read(piece._replace(data=_as_text(kept)), context)


def _respelt(entries: Any, but: Collection[str] = ()) -> Any:
    """Return a mapping with the SSH keys or the users under a near miss moved to the right name."""
    if not isinstance(entries, dict):
        return entries
    found = dict(entries)
    for key, value in entries.items():
        if key not in but and (name := near_misses.meant(key, value) or key) != key:
            del found[key]
            if isinstance(found.setdefault(name, value), list) and found[name] is not value:
                found[name] = [*found[name], *(value if isinstance(value, list) else [value])]
    return found


def _has_own_name(user: Any) -> bool:
    return isinstance(user, dict) and user.get("name", "default") != "default"


def _entries(text: str) -> Table:
    """Return the top-level entries that can be read. Lists under a repeated key are joined."""
    yaml = yaml_text.Reader()
    with suppress(Failure):
        if isinstance(whole := yaml.whole(text), dict):
            return whole
    found: Table = {}
    anchors = ""
    for block in yaml_text.top_level_blocks(yaml_typos.mended(text)):
        key, value = yaml_text.key_of(block), None
        is_near = near_misses.names_keys(key) or near_misses.is_near(key, "users")
        is_wanted = key in _DIVISIBLE or key in _WHOLE or is_near
        if not key or not (is_wanted or "&" in block):
            continue
        try:
            value = yaml.whole(anchors + block if "*" in block else block)[key]
            anchors += block if "&" in block else ""
        except Failure:
            # Half of a network may be worse than none.
            if key in _DIVISIBLE or key == "write_files" or is_near:
                value = (yaml.readable(block) or {}).get(key)
            is_named = _has_own_name(value) or near_misses.meant(key, value)
            if key in NAME_THE_DEFAULT_USER and not is_named:
                value = ["a value that cannot be translated"]
        if isinstance(found.get(key), list) and isinstance(value, list):
            found[key] += value
        elif value is not None:
            found[key] = value
    return found


def _without_passwords(value: Any) -> Any:
    """Hashing one is slow, and none is taken."""
    if isinstance(value, dict):
        return {
            key: _without_passwords(inner)
            for key, inner in value.items()
            if key.replace("-", "_") not in _PASSWORDS
        }
    return list(map(_without_passwords, value)) if isinstance(value, list) else value


def _as_text(document: Table) -> bytes:
    return json.dumps(document, ensure_ascii=False).encode(errors="replace")


class _Trials:
    """Finds what is at fault by translating smaller and smaller parts."""

    def __init__(self) -> None:
        self._left = _MOST_TRIALS

    def passes(self, document: Table) -> bool:
        self._left -= 1
        if self._left < 0:
            return False
        context = Context(False, Origin())
        try:
            for each in reader.read(Piece("", _as_text(document)), context):
                each.translate([each.content], context)
        except Failure:
            return False
        return True

    def pruned(self, value: Any, around: Callable[[Any], Table]) -> Any:
        """Return the value without its faults, or None. `around` makes a document of a value."""
        if self.passes(around(value)):
            return value
        kept: Any = None
        if isinstance(value, list):
            pruned = (self.pruned(item, lambda x: around([x])) for item in value)
            kept = [item for item in pruned if item is not None]
        elif isinstance(value, dict):
            kept = name = {"name": value["name"]} if "name" in value else {}
            for key in (key for key in value if key != "name"):
                inner = self.pruned(value[key], lambda x, key=key: around(name | {key: x}))  # type: ignore[misc]
                kept = kept if inner is None else kept | {key: inner}
        return kept if kept and self.passes(around(kept)) else None
