"""Holding a plan against what a boot then does."""

import json
import os
import stat

from support.node import USER_DATA
from support.snapshot import snapshot

# The plan lists the accounts in place of these files, which the account tools also back up.
_DATABASES = tuple(
    f"/etc/{name}" for name in ("passwd", "shadow", "group", "gshadow", "subuid", "subgid", ".pwd.")
)
_KINDS = {"-": "file", "d": "directory", "l": "link"}


def plan_as_json(node, user_data):
    command = ("--variant", "metal", "plan", "--reveal", "--format=json", "-")
    return json.loads(node.ebc(*command, stdin=user_data).stdout)


def assert_boot_matches(node, user_data, plan):
    """The boot changes just the planned paths, and leaves each as planned."""
    entries = {e["what"]: e for each in plan["sections"].values() for e in each if _is_path(e)}
    before = snapshot(node.root)
    node.write(USER_DATA, user_data)
    node.ebc("--variant", "metal")
    node.run("ebc-apply")
    node.run("ebc-apply", "--phase", "commands")
    after = snapshot(node.root)
    erased = tuple(f"{path}/" for path, e in entries.items() if e["action"] in ("empty", "remove"))
    changed = {path for path in {*before, *after} if _state(before, path) != _state(after, path)}
    changed |= {path for path, entry in entries.items() if entry["action"] == "empty"}
    assert {path for path in changed if not path.startswith((*_DATABASES, *erased))} == set(entries)
    users, groups = _names(node, "passwd", os.geteuid()), _names(node, "group", os.getegid())
    for path, entry in entries.items():
        if (new := entry.get("new")) is None:
            assert path not in after
            continue
        mode, uid, gid, content = _state(after, path)
        assert (_KINDS[mode[0]], users[uid], groups[gid]) == (
            *(new["kind"].replace("hard link", "file"), new["user"], new["group"]),
        ), path
        assert mode[1:] == stat.filemode(int(new["mode"], 8))[1:], path
        if new["kind"] == "link":
            assert content == new["target"]
        elif new["kind"] == "hard link":
            assert (node / path).samefile(node / new["target"])
        elif new["kind"] == "file":
            assert len(content) == new["size"], path
            kept = [line[1:] for line in entry.get("lines", ()) if line[0] in "+ "]
            assert set(kept) <= set(content.decode().split("\n")), path


def _is_path(entry):
    return "old" in entry or "new" in entry


def _state(tree, path):
    """Without a file's other names."""
    if found := tree.get(path):
        return (*found[:3], found[3][0] if isinstance(found[3], tuple) else found[3])
    return None


def _names(node, database, own_id):
    path = node / f"/etc/{database}"
    rows = [line.split(":") for line in path.read_text().splitlines()] if path.exists() else []
    return {int(row[2]): row[0] for row in rows} | {own_id: "root"}
