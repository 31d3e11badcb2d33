"""The logins on a disk: removing the platform's keys, and the accounts that built the image."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ebc_cli.sealing.removal import Removal, of_paths, rewrite
from ebc_core import state
from ebc_core.logins import public_keys
from ebc_core.runtime import log, node, tools
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.plain_files import lines, names
from ebc_core.state import journal_record
from ebc_orchestrator import earlier

_USUAL_KEY_FILES = (".ssh/authorized_keys", ".ssh/authorized_keys2")
# The shadow tools keep the last version of each database, with the removed account's hash in it.
BACKUPS = tuple(f"/etc/{name}-" for name in ("passwd", "shadow", "group", "gshadow"))


class Account(NamedTuple):
    name: str
    uid: str
    home: str


def accounts() -> list[Account]:
    rows = (line.split(":") for line in lines("/etc/passwd"))
    return [Account(row[0], row[2], row[5]) for row in rows if len(row) > 5]


def key_files() -> dict[str, str]:
    """Each file from which sshd may take keys, with the first account that it opens."""
    patterns = list(_USUAL_KEY_FILES)
    for path in ("/etc/ssh/sshd_config", *names("/etc/ssh/sshd_config.d")):
        for line in lines(path):
            if given := re.match(r"(?i)\s*AuthorizedKeysFile[\s=]+([^#]*)", line):
                patterns += [word.strip('"') for word in given[1].split()]
    found: dict[str, tuple[str, str]] = {}
    for name, uid, home in accounts():
        for pattern in patterns:
            pattern = pattern.replace("%h", home).replace("%u", name).replace("%U", uid)
            path = posixpath.join(home or "/", pattern)
            found.setdefault(os.path.realpath(node.path(path)), (path, name))
    return dict(found.values())


def platform_keys() -> Iterator[Removal]:
    """Whatever options or comment a key has been given since."""
    given = {public_keys.data_of(key) for key in earlier.platform_keys()}
    for path, name in key_files().items():
        for line in dict.fromkeys(lines(path)):
            if (data := public_keys.data_of(line)) and data in given:
                what = f"{name}: {public_keys.describe(line)}"
                yield Removal("platform key", what, path, partial(_remove_line, path, line), line)


def _remove_line(path: str, unwanted: str) -> None:
    rewrite(path, [line for line in lines(path) if line != unwanted])


def forget_removed_keys(removals: Sequence[Removal]) -> None:
    """ebc-apply's journal has a copy of each key that it has written."""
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
    """The account goes last, so that a run that was cut short can be repeated as it is."""
    everyone = accounts()
    if not (account := next((each for each in everyone if each.name == name), None)):
        raise Failure(f"--remove-user: there is no user {name} in /etc/passwd; nothing was removed")
    if account.uid == "0":
        raise Failure(f"--remove-user: {name} has uid 0, and cannot go; nothing was removed")
    if not tools.find("userdel"):
        raise Failure("--remove-user needs userdel; install the shadow tools")
    own_rules = [path for path in names("/etc/sudoers.d") if _is_only_for(name, lines(path))]
    yield from of_paths("sudo", *own_rules)
    if _has_its_own_home(account, everyone):
        yield from of_paths("home", account.home.rstrip("/"))
    elif state.exists(account.home):
        log.warn(f"{account.home} stays, since it does not belong to {name} alone")
    yield from of_paths("mailbox", f"/var/mail/{name}")
    yield Removal("user", name, "/etc/passwd", partial(_delete, name))


def _is_only_for(name: str, text: list[str]) -> bool:
    rules = [line for line in map(str.strip, text) if line and not re.match("#(?!include)", line)]
    own = rf'(Defaults:)?"?{re.escape(name)}"?\s+[^\s,]'
    return bool(rules) and all(re.match(own, rule) for rule in rules)


def _has_its_own_home(account: Account, everyone: list[Account]) -> bool:
    home = node.path(account.home.rstrip("/"), follow=False)
    others = (f"{node.path(each.home or '/')}/" for each in everyone if each != account)
    if not os.path.isdir(home) or os.path.islink(home) or home in ("", node.root()):
        return False
    is_shared = any(other.startswith(f"{os.path.realpath(home)}/") for other in others)
    return str(os.stat(home).st_uid) == account.uid and not is_shared


def _delete(name: str) -> None:
    """With --force, since a build usually runs this while logged in to that very account."""
    root = [] if node.is_live() else ["--root", node.root()]
    tools.run("userdel", *root, "--force", name)
    for backup in of_paths("backup", *BACKUPS):
        backup.carry_out()
