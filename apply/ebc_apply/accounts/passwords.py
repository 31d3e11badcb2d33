"""A user's password: its hash, its lock and its expiry."""

from collections.abc import Iterator

from ebc_apply.accounts.lookup import Accounts, Command
from ebc_apply.tree import content
from ebc_apply.tree.view import Tree
from ebc_core.logins.hashes import is_usable
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.runtime import log
from ebc_core.sections.accounts import User

NO_PASSWORD = "*"  # Not useradd's "!", which sshd takes for a locked account.


def wanted_field(user: User, present: str, tree: Tree | None = None) -> str:
    """What the password field of /etc/shadow is to hold."""
    field = present if user.password_hash is None else user.password_hash or NO_PASSWORD
    if user.lock_password is None:
        return field
    if not (hashed := field.lstrip("!*")):
        return NO_PASSWORD
    if not user.lock_password:
        return hashed
    return ("*" if SshdConfig(tree or Tree()).refuses_keys_when_locked() else "!") + hashed


def commands(name: str, user: User, row: list[str] | None, accounts: Accounts) -> Iterator[Command]:
    """`row` is the user's line in /etc/shadow, if there is one yet."""
    present = row[1] if row else NO_PASSWORD
    field, must_expire = wanted_field(user, present, accounts.tree), False
    if user.expire_password and not is_usable(field):
        # The user could not give the old password, and so could not log in with a key either.
        log.warn(f"the password of {name} is not expired, since it is locked or missing")
    elif user.expire_password:
        given = content.digest(((user.password_hash or "").encode(),))
        must_expire = accounts.once.is_due(f"expire-password:{name}:{given}") or row is None
        if not must_expire and is_usable(present):
            field = present  # The user may have chosen a new password since.
    if field != present:
        what = f"password of user {name}"
        yield Command("set", what, "chpasswd", ["--encrypted"], f"{name}:{field}\n")
    if must_expire:
        yield Command("expire", f"password of user {name}", "chage", ["--lastday=0", name])
    if user.expires and (row is None or row[7] != str(user.expiry_day())):
        arguments = [f"--expiredate={user.expiry_day()}", name]
        yield Command("set", f"last day of user {name}", "chage", arguments)
