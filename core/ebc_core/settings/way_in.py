"""What safe mode takes from user data: public keys, their users with their sudo, and a network.

The report's URL is taken too, so that the owner hears of the failure.
"""

import posixpath
from typing import Any

from ebc_core.settings import by_name
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, clean_path, lookup

KEYS = ("users", "groups", "default-user", "ssh", "network", "files", "report")
# An Ignition config has no other way to give sudo or a network than files in these folders.
_FOLDERS = (
    *("/etc/sudoers.d", "/etc/systemd/network", "/etc/NetworkManager/system-connections"),
    "/etc/netplan",
)
_KEY_LISTS = ("ssh-authorized-keys", "ssh-import-ids")
_FIELDS = (
    *("name", "enabled", "sudo", "groups", "extra-groups", "primary-group", "uid", "shell"),
    *("home-dir", "system", "no-user-group", "expires", "create", "should-exist"),
)


def is_needed(path: str) -> bool:
    """Tell whether a file at this path gives sudo or a network."""
    return posixpath.dirname(clean_path(path)) in _FOLDERS


def of_user_data(settings: Table) -> Table:
    """Return the part of these settings that safe mode takes. They need not be valid."""
    given = dict(entries(settings, "provision"))
    users = {
        name: user and _account(user)
        for name, user in entries(given, "users")
        if user is False
        or lookup(user, "should-exist") is False
        or any(lookup(user, key) for key in _KEY_LISTS)
    }
    kept = {
        "users": users,
        "default-user": _account(given.get("default-user")),
        "groups": {
            name: {key: value for key, value in group.items() if key != "password-hash"}
            for name, group in entries(given, "groups")
            if isinstance(group, dict)
        },
        "ssh": {
            key: value
            for key, value in entries(given, "ssh")
            if key == "root-keys" or (key == "delete-host-keys" and type(value) is bool)
        },
        "network": dict(entries(given, "network")),
        "files": {path: file for path, file in entries(given, "files") if is_needed(path)},
        "report": dict(entries(given, "report")),
    }
    kept = {key: value for key, value in kept.items() if value}
    return {"provision": kept} if kept else {}


def _account(user: Any) -> Table:
    """Return an account without its password. Its keys add to the image's, and replace none."""
    if not isinstance(user, dict):
        return {}
    kept = {key: value for key, value in user.items() if key in _FIELDS}
    for key in _KEY_LISTS:
        items = [given] if isinstance(given := user.get(key), str) else given
        if items and isinstance(items, list | dict):
            kept[key] = items if isinstance(items, dict) else by_name.as_table(items)
    return kept
