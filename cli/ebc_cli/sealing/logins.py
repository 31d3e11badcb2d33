"""The logins on a disk: removing the platform's keys, and the accounts that built the image."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ebc_cli.sealing.removal import Removal, of_paths, rewrite
from ebc_core import state
from ebc_core.logins import keys as ssh_keys
from ebc_core.logins import sudoers
from ebc_core.logins.passwd import Database
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.runtime import log, node, plain_files, tools
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.plain_files import lines, paths_in, read
from ebc_core.state import given, journal_record
from ebc_core.state.given import Given

# The shadow tools keep the last version of each database, with the removed account's hash in it.
BACKUPS = tuple(f"/etc/{name}-" for name in ("passwd", "shadow", "group", "gshadow"))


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
    return dict(found.values())


def platform_keys() -> Iterator[Removal]:
    """Remove the platform's keys, whatever options or comment they have been given since."""
    record = Given()
    with suppress(Failure):  # The settings may still name them.
        record = given.read()
    theirs = {ssh_keys.data_of(key) for key in given.platform_keys(record)}
    for path, name in key_files().items():
        for line in dict.fromkeys(lines(path)):
            if (data := ssh_keys.data_of(line)) and data in theirs:
                what = f"{name}: {ssh_keys.describe(line)}"
                yield Removal("platform key", what, path, partial(_remove_line, path, line), line)


def _remove_line(path: str, unwanted: str) -> None:
    rewrite(path, [line for line in lines(path) if line != unwanted])


def forget_removed_keys(removals: Sequence[Removal]) -> None:
    """Remove the same keys from ebc-apply's journal, which has a copy of each that it wrote."""
    marks = {f"line:{each.key}" for each in removals if each.key}
    gone = tuple(f"{each.path}/" for each in removals if each.kind == "home")
    if (marks or gone) and (journal := journal_record.read()):
        kept = {
            path: [mark for mark in each if mark not in marks]
            for path, each in journal.paths.items()
            if not path.startswith(gone)
        }
        journal_record.write(journal_record.Record(kept, journal.pending))


def user(name: str) -> Iterator[Removal]:
    """Remove a user's files and account.

    The account goes last, so that a run that was cut short can be repeated.
    """
    everyone = accounts()
    if not (account := next((each for each in everyone if each.name == name), None)):
        raise Failure(f"--remove-user: there is no user {name} in /etc/passwd; nothing was removed")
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
    yield Removal("user", name, "/etc/passwd", partial(_delete, name))


def _has_its_own_home(account: Account, everyone: list[Account]) -> bool:
    home = node.path(account.home.rstrip("/"), follow=False)
    others = (f"{node.path(each.home or '/')}/" for each in everyone if each != account)
    if not os.path.isdir(home) or os.path.islink(home) or home in ("", node.root()):
        return False
    is_shared = any(other.startswith(f"{os.path.realpath(home)}/") for other in others)
    return str(os.stat(home).st_uid) == account.uid and not is_shared


def _delete(name: str) -> None:
    """Delete an account.

    It takes --force, since a build is usually logged in to that very account.
    """
    root = [] if node.is_live() else ["--root", node.root()]
    tools.run("userdel", *root, "--force", name)
    for backup in of_paths("backup", *BACKUPS):
        backup.carry_out()
