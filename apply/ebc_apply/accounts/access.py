"""Who can log in to a tree, how, and who has sudo. The tree may be a real or a planned one."""

import posixpath
import re
import time
from contextlib import suppress
from typing import NamedTuple

from ebc_apply.accounts import passwords
from ebc_apply.accounts.databases import Database
from ebc_apply.accounts.logins import KEY
from ebc_apply.accounts.sshd_config import SshdConfig
from ebc_apply.tree.view import Tree
from ebc_core.runtime import report
from ebc_core.runtime.errors import Failure
from ebc_core.settings import credentials

_NO_SHELLS = ("nologin", "false", "true", "sync", "shutdown", "halt")
_USUAL_KEY_FILES = [".ssh/authorized_keys", ".ssh/authorized_keys2"]
_SUDO_RULE = r"(?m)^[ \t]*([^\s,=#]+(?:[ \t]*,[ \t]*[^\s,=]+)*)[ \t]+[^\s=]+[ \t]*=(.*)"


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
    home: str
    shell: str
    password: str
    groups: set[str]
    last_day: str = ""


def logins(tree: Tree) -> list[Login]:
    """Match blocks, AllowUsers and its kin, PAM's rules and sudoers aliases are not read."""
    sshd, rules, found = SshdConfig(tree), _sudo_rules(tree), []
    for name, account in _accounts(tree).items():
        is_over = account.last_day.isdecimal() and int(account.last_day) * 86400 <= time.time()
        if is_over or posixpath.basename(account.shell) in _NO_SHELLS:
            continue
        permit = sshd.first("PermitRootLogin", "prohibit-password") if name == "root" else "yes"
        takes_keys = (
            permit not in ("no", "forced-commands-only")
            and sshd.first("PubkeyAuthentication", "yes") == "yes"
            and not (account.password.startswith("!") and sshd.refuses_keys_when_locked())
        )
        keys = _count_keys(tree, sshd, name, account.home) if takes_keys else 0
        password = credentials.is_password_hash(account.password) or not account.password
        over_ssh = permit == sshd.first("PasswordAuthentication", "yes") == "yes"
        own = {"ALL", name, f'"{name}"', *(f"%{group}" for group in account.groups)}
        sudo = [rule for who, rule in rules if who & own and name != "root"]
        if keys or password:
            found.append(Login(name, keys, password, over_ssh and bool(account.password), sudo))
    return found


def _accounts(tree: Tree) -> dict[str, _Account]:
    passwd, shadow, group = (Database(name, tree).rows for name in ("passwd", "shadow", "group"))
    groups_of: dict[str, set[str]] = {}  # By user name, and by primary gid.
    for name, row in group.items():
        for member in (row[2], *row[3].split(",")):
            groups_of.setdefault(member, set()).add(name)
    accounts = {}
    for name, row in reversed(passwd.items()):
        secret = shadow.get(name)
        password = secret[1] if secret else passwords.NO_PASSWORD if row[1] == "x" else row[1]
        groups = groups_of.get(name, set()) | groups_of.get(row[3], set())
        accounts[name] = _Account(row[5], row[6], password, groups, secret[7] if secret else "")
    return accounts


def _count_keys(tree: Tree, sshd: SshdConfig, name: str, home: str) -> int:
    """A key that is malformed, or has a forced command, gives no shell and is not counted."""
    keys = set()
    for pattern in sshd.all("AuthorizedKeysFile") or _USUAL_KEY_FILES:
        path = posixpath.join(home, pattern.replace("%h", home).replace("%u", name))
        with suppress(Failure, OSError):  # A link that the user made, or a home that is closed.
            for line in map(str.strip, (tree.read(path) or "").splitlines()):
                key = None if line.startswith("#") else re.search(KEY, line)
                if (
                    key
                    and "command=" not in line[: key.start()]
                    and not credentials.key_fault(line)
                ):
                    keys.add(key[1].split()[1])
    return len(keys)


def _sudo_rules(tree: Tree) -> list[tuple[set[str], str]]:
    """Whom each rule is for, and what it allows, in the order that sudo reads them."""
    names = (name for name in tree.names("/etc/sudoers.d") if not re.search(r"\.|~$", name))
    paths = ["/etc/sudoers", *(f"/etc/sudoers.d/{name}" for name in names)]
    text = "\n".join(tree.read(path) or "" for path in paths)
    return [(set(re.split(r"[\s,]+", who)), rule) for who, rule in re.findall(_SUDO_RULE, text)]
