"""The logins on a disk: where they are, and removing the accounts that built the image."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ebc_cli.sealing.removal import Removal, of_paths
from ebc_core import state
from ebc_core.logins import keys as ssh_keys
from ebc_core.logins import sudoers
from ebc_core.logins.passwd import Database
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.runtime import log, node, plain_files, tools
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.plain_files import lines, paths_in, read
from ebc_core.state import journal_record

# The shadow tools keep the last version of each, with every hash that has been removed since.
_DATABASES = tuple(f"/etc/{name}" for name in ("passwd", "shadow", "group", "gshadow"))


class Account(NamedTuple):
    name: str
    uid: str
    home: str


def accounts() -> list[Account]:
    return [Account(row[0], row[2], row[5]) for row in Database("passwd", plain_files).lines]


def key_files() -> dict[str, str]:
    """Return each file from which sshd may take keys, with the first account that it opens."""
    sshd, found = SshdConfig(plain_files), dict[str, tuple[str, str]]()
    for name, uid, home in accounts():
        for path in sshd.key_files(name, uid, home, for_anyone=True):
            found.setdefault(os.path.realpath(node.path(path)), (path, name))
    for path in sshd.authority_files():
        found.setdefault(os.path.realpath(node.path(path)), (path, "certificate authority"))
    return dict(found.values())


def forget_what_is_gone() -> None:
    """Remove from ebc-apply's journal its copy of each removed key, and each removed file."""
    if journal := journal_record.read():
        kept = {
            path: [mark for mark in marks if not _is_a_removed_key(mark, path)]
            for path, marks in journal.paths.items()
            if os.path.lexists(node.path(path, follow=False))
        }
        if kept != journal.paths:
            journal_record.write(journal_record.Record(kept, journal.pending))


def _is_a_removed_key(mark: str, path: str) -> bool:
    kind, _, line = mark.partition(":")
    return kind == "line" and bool(ssh_keys.data_of(line)) and line not in lines(path)


def users(names: Sequence[str], may_be_gone: bool) -> Iterator[Removal]:
    """Remove these users. On a disk that is sealed but for them, an earlier run may have."""
    everyone = accounts()
    for name in names:
        if account := next((each for each in everyone if each.name == name), None):
            yield from _user(account, everyone)
        elif not may_be_gone:
            raise Failure(
                f"--remove-user: there is no user {name} in /etc/passwd; nothing was removed"
            )


def _user(account: Account, everyone: list[Account]) -> Iterator[Removal]:
    name = account.name
    if account.uid == "0":
        raise Failure(f"--remove-user: {name} has uid 0, and cannot go; nothing was removed")
    if not tools.find("userdel"):
        raise Failure("--remove-user needs userdel; install the shadow tools")
    own_rules = [x for x in paths_in(sudoers.FOLDER) if sudoers.is_only_for(name, read(x) or "")]
    yield from of_paths("sudo", *own_rules)
    if _has_its_own_home(account, everyone):
        yield from of_paths("home", account.home.rstrip("/"))
    elif state.exists(account.home):
        log.warn(f"{account.home} stays, since it does not belong to {name} alone")
    yield from of_paths("mailbox", f"/var/mail/{name}")
    # It takes --force, since a build is usually logged in to that very account.
    yield Removal("user", name, "/etc/passwd", partial(run_tool, "userdel", "--force", name), name)


def _has_its_own_home(account: Account, everyone: list[Account]) -> bool:
    home = node.path(account.home.rstrip("/"), follow=False)
    others = (f"{node.path(each.home or '/')}/" for each in everyone if each != account)
    if not os.path.isdir(home) or os.path.islink(home) or home in ("", node.root()):
        return False
    is_shared = any(other.startswith(f"{os.path.realpath(home)}/") for other in others)
    return str(os.stat(home).st_uid) == account.uid and not is_shared


def run_tool(tool: str, *arguments: str) -> None:
    tools.run(tool, *([] if node.is_live() else ["--root", node.root()]), *arguments)


def backups(before: Sequence[Removal]) -> Iterator[Removal]:
    """Remove the databases' backups, including those that the removals before this will make."""
    changes_accounts = any(each.path in _DATABASES for each in before)
    for path in (f"{database}-" for database in _DATABASES):
        if changes_accounts or state.exists(path):
            yield Removal("backup", path, path, partial(state.remove, path))
