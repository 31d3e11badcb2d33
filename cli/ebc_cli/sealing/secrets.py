"""The keys, passwords and cluster secrets that every clone of a disk would have."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ebc_cli import resetting
from ebc_cli.sealing import logins
from ebc_cli.sealing.removal import Removal
from ebc_core import state
from ebc_core.logins import keys as ssh_keys
from ebc_core.logins.hashes import secret_in
from ebc_core.logins.passwd import Database
from ebc_core.runtime import drop_ins, log, plain_files
from ebc_core.runtime.plain_files import lines, paths_in
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table

_IMAGE_LAYERS = ("/local/user-data-defaults.toml", "/local/user-data-overrides.toml")
_IN_SETTINGS = {
    "SSH key": ssh_keys.START,
    "password": r"(?i)\b(password[-_]?hash|\w*passwd|password)[\"']?\s*[=:]",
    "private key": "PRIVATE KEY-----",
    "cluster secret": r"\b(token|datastore)[\"']?\s*[=:]",
}


class Secret(NamedTuple):
    kind: str
    what: str
    path: str
    key: str = ""


def left_after(removals: Sequence[Removal]) -> list[Secret]:
    """Call before anything is removed, since the settings say where some of them are."""
    settings = resetting.readable_settings()
    users = {each.what for each in removals if each.kind == "user"}
    keys = {(each.path, each.key) for each in removals if each.key}
    paths = tuple(f"{each.path}/" for each in removals if not each.key and each.kind != "user")
    in_backups = () if users else _old_passwords()  # Removing a user removes the backups.
    found = [*_logins(users), *in_backups, *_private_keys(settings), *_in_the_images_layers()]
    found += [Secret("cluster secret", path, path) for path in resetting.cluster_secrets(settings)]
    return [
        each
        for each in dict.fromkeys(found)
        if (each.path, each.key) not in keys and not f"{each.path}/".startswith(paths)
    ]


def _logins(without: set[str]) -> Iterator[Secret]:
    for path, name in logins.key_files().items():
        for line in filter(ssh_keys.data_of, lines(path)):
            yield Secret("SSH key", f"{name}: {ssh_keys.describe(line)}", path, line)
    for path in ("/etc/passwd", "/etc/shadow", "/etc/gshadow"):
        for name, field, *_ in _rows(path):
            who = f"group {name}" if path == "/etc/gshadow" else name
            if who in without:
                continue
            if secret_in(field):
                yield Secret("password", who + " (locked)" * (field[0] in "!*"), path)
            elif not field and who == name:
                yield Secret("password", f"{who} (empty)", path)


def _old_passwords() -> Iterator[Secret]:
    """Find the passwords that the build has changed or deleted, and that the databases' backups
    still hold.
    """
    for backup in logins.BACKUPS:
        for name, _ in sorted(_hashes(backup) - _hashes(backup.removesuffix("-"))):
            yield Secret("password", f"{name} (an earlier one, in {backup})", backup)


def _hashes(path: str) -> set[tuple[str, str]]:
    return {(row[0], secret_in(row[1])) for row in _rows(path) if secret_in(row[1])}


def _rows(path: str) -> list[list[str]]:
    return Database(path.removeprefix("/etc/"), plain_files).lines


def _private_keys(settings: Table) -> Iterator[Secret]:
    homes = (account.home.rstrip("/") for account in logins.accounts())
    paths = [
        path for folder in ("/etc/ssh", *(f"{h}/.ssh" for h in homes)) for path in paths_in(folder)
    ]
    for path in [*paths, *(path for path, _ in entries(settings, "provision", "files"))]:
        if any("PRIVATE KEY-----" in line for line in lines(path)):
            yield Secret("private key", path, path)
    for folder in ("/etc/luks", state.LUKS_KEYS):
        yield from (Secret("disk key", path, path) for path in paths_in(folder))


def _in_the_images_layers() -> Iterator[Secret]:
    """Find the secrets in the image's own layers, which each clone applies again."""
    with log.errors_only():
        paths = [*drop_ins.user_data_files(), *_IMAGE_LAYERS]
    for path in paths:
        text = "\n".join(line for line in lines(path) if not line.lstrip().startswith("#"))
        for kind, pattern in _IN_SETTINGS.items():
            if re.search(pattern, text):
                yield Secret(kind, f"in the settings of {path}", path)
