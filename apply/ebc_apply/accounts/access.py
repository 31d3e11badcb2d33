"""Who can log in to a tree, how, and who has sudo. The tree may be a real or a planned one."""

import os
import posixpath
import time
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ebc_apply.accounts import passwords
from ebc_apply.accounts.databases import Database
from ebc_apply.tree.view import Item, Tree, ancestors
from ebc_core.logins import hashes
from ebc_core.logins.keys import key_fault, parse
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.logins.sudoers import Sudoers
from ebc_core.runtime import node, report
from ebc_core.runtime.errors import Failure

_NO_SHELLS = ("nologin", "false", "true", "sync", "shutdown", "halt")


class Login(NamedTuple):
    name: str
    ssh_keys: int
    password: bool  # It works on the console.
    password_over_ssh: bool
    sudo_rules: list[str]

    def can_use_sudo(self) -> bool:
        return any(self.password or "NOPASSWD" in rule for rule in self.sudo_rules)

    def __str__(self) -> str:
        ways = [report.count(self.ssh_keys, "SSH key")] if self.ssh_keys else []
        if self.password:
            ways.append("password" if self.password_over_ssh else "password on the console only")
        if self.sudo_rules and "NOPASSWD" in self.sudo_rules[-1]:
            ways.append("sudo without a password")
        elif self.sudo_rules:
            ways.append("sudo with a password" if self.password else "no password to give sudo")
        return f"{self.name} ({', '.join(ways)})"


class _Account(NamedTuple):
    name: str
    uid: str
    home: str
    shell: str
    password: str
    groups: set[str]
    last_day: str


def logins(tree: Tree) -> list[Login]:
    return examine(tree)[0]


def examine(tree: Tree) -> tuple[list[Login], list[str]]:
    """The logins, and a sentence for each that a missing shell or a file's mode or owner spoils.

    Match blocks, PAM's rules and sudoers aliases are not read.
    """
    sshd, rules = SshdConfig(tree), Sudoers(tree, partial(_is_trusted_by_sudo, tree))
    found, obstacles = [], list[str]()
    for account in _accounts(tree):
        name = account.name
        is_over = account.last_day.isdecimal() and int(account.last_day) * 86400 <= time.time()
        if is_over or posixpath.basename(account.shell) in _NO_SHELLS:
            continue
        permit = sshd.first("PermitRootLogin", "prohibit-password") if name == "root" else "yes"
        takes_keys = (
            permit not in ("no", "forced-commands-only")
            and sshd.first("PubkeyAuthentication", "yes") == "yes"
            and not (account.password.startswith("!") and sshd.refuses_keys_when_locked())
        )
        keys = _count_keys(tree, sshd, account, obstacles) if takes_keys else 0
        password = hashes.is_password_hash(account.password) or not account.password
        if not (keys or password):
            continue
        if _lacks_shell(tree, account.shell):
            obstacles.append(f"{name} cannot log in until its shell {account.shell} is installed.")
            continue
        if keyword := sshd.list_that_refuses(name, account.groups):
            obstacles.append(f"sshd refuses {name}, because of {keyword}.")
            keys, permit = 0, "no"
            if not password:
                continue
        takes_password = permit == "yes" and sshd.takes_passwords()
        over_ssh = takes_password and hashes.is_password_hash(account.password)
        sudo = rules.in_force(name, account.groups) if name != "root" else []
        found.append(Login(name, keys, password, over_ssh, sudo))
    return found, obstacles


def _accounts(tree: Tree) -> list[_Account]:
    passwd, shadow, group = (Database(name, tree).rows for name in ("passwd", "shadow", "group"))
    groups_of: dict[str, set[str]] = {}  # By user name, and by primary gid.
    for name, row in group.items():
        for member in (row[2], *row[3].split(",")):
            groups_of.setdefault(member, set()).add(name)
    accounts = []
    for name, row in reversed(passwd.items()):
        secret = shadow.get(name)
        password = secret[1] if secret else passwords.NO_PASSWORD if row[1] == "x" else row[1]
        groups = groups_of.get(name, set()) | groups_of.get(row[3], set())
        last_day = secret[7] if secret else ""
        accounts.append(_Account(name, row[2], row[5], row[6], password, groups, last_day))
    return accounts


def _lacks_shell(tree: Tree, shell: str) -> bool:
    """An image that is only a few files has no programs at all, and is not judged."""
    with suppress(Failure, OSError):
        usual, own = (tree.get(tree.resolve(each, follow=True)) for each in ("/bin/sh", shell))
        return usual is not None and own is None
    return False


def _count_keys(tree: Tree, sshd: SshdConfig, account: _Account, obstacles: list[str]) -> int:
    keys, is_strict = set(), sshd.first("StrictModes", "yes") == "yes"
    for path in sshd.key_files(account.name, account.uid, account.home):
        with suppress(Failure, OSError):  # A link that the user made, or a home that is closed.
            usable = _usable_keys(tree.read(path) or "")
            if usable and (reason := _why_sshd_ignores(tree, path, account, is_strict)):
                obstacles.append(f"sshd ignores the keys of {account.name}, since {reason}.")
            else:
                keys |= usable
    return len(keys)


def _usable_keys(text: str) -> set[str]:
    """A key that is malformed, or has a forced command, gives no shell and is not counted."""
    keys = set()
    for line in map(str.strip, text.splitlines()):
        if (key := parse(line)) and "command=" not in key.options and not key_fault(line):
            keys.add(key.data)
    return keys


def _why_sshd_ignores(tree: Tree, path: str, account: _Account, is_strict: bool) -> str | None:
    """Return why sshd would not read this file of keys, or None.

    sshd reads the file as the user. A group's right to write is let pass, as on Debian.
    """
    path, home = tree.resolve(path, follow=True), tree.resolve(account.home, follow=True)
    for each in (path, *ancestors(path)):
        if item := tree.get(each):
            is_anothers = _is_owner_known(item) and str(item.uid) != account.uid
            lets_others_in = item.mode & (0o044 if each == path else 0o011)
            if is_strict and item.mode & 0o002:
                return f"every user can write to {each}"
            if is_strict and is_anothers and item.uid != 0:
                return f"{each} belongs to another user"
            if is_anothers and account.uid != "0" and not lets_others_in:
                return f"{account.name} may not read {each}"
        if each == home:
            break
    return None


def _is_owner_known(item: Item) -> bool:
    """An image that was unpacked without root has lost its owners."""
    return item.inode is None or os.stat(node.root()).st_uid == 0


def _is_trusted_by_sudo(tree: Tree, path: str) -> bool:
    """Tell whether only root could have written a file. sudo ignores any other."""
    item = tree.get(tree.resolve(path, follow=True))
    if item is None or item.mode & 0o002:
        return False
    is_open = item.uid != 0 or (item.gid != 0 and item.mode & 0o020)
    return not (is_open and _is_owner_known(item))
