"""A user's password: its hash, its lock and its expiry.

Each is applied when the settings change it. In between, the password is its user's to change.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from ebc_apply.accounts.lookup import Accounts, Command
from ebc_apply.tree import content
from ebc_apply.tree.once import Once, Password, Undo
from ebc_apply.tree.view import Tree
from ebc_core.logins.hashes import is_usable
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.runtime import log
from ebc_core.sections.accounts import User

NO_PASSWORD = "*"  # Not useradd's "!", which sshd takes for a locked account.
# This has chpasswd store a field as it is. Since shadow 4.19, --encrypted refuses some that log in
# or lock, such as a hash behind a "*". The first release of it even refuses "*" and "!".
AS_IT_IS = "--crypt-method=NONE"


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


def digest(field: str) -> str:
    return content.digest((field.encode(errors="surrogateescape"),))


def commands(name: str, user: User, row: list[str] | None, accounts: Accounts) -> Iterator[Command]:
    """Yield the commands that set a password. `row` is the user's line in /etc/shadow, if any."""
    present = row[1] if row else NO_PASSWORD
    last = _last_given(name, user, present, accounts) if row else Password()
    now = _said_by(user, last)
    is_new = now.digest != last.digest
    if is_new or now.is_locked != last.is_locked:
        news = user if is_new else replace(user, password_hash=None)
        field = wanted_field(news, present, accounts.tree)
    else:
        field = present
    must_expire = False
    if user.expire_password and not is_usable(field):
        # The user could not give the old password, and so could not log in with a key either.
        log.warn(f"the password of {name} is not expired, since it is locked or missing")
    elif user.expire_password:
        is_due = accounts.once.is_due(_expiry_step(name, user))
        # After a kill, a password that is not the given one shows that its user has changed it.
        is_chosen = bool(last.undo) and digest(field) != (last.undo and last.undo.new_digest)
        must_expire = (is_due and (is_new or not is_chosen)) or (is_new and field != present)
    if field != present or (must_expire and not last.undo):
        now = replace(now, undo=Undo(present, row[2] if row else "", digest(field), last))
    accounts.password_fields[name] = field
    if accounts.are_restored and field != present:
        accounts.once.passwords[name] = Password()
    elif now != Password() and not accounts.are_restored:
        accounts.once.passwords[name] = now
    if field != present:
        yield _setting(name, field)
    if must_expire:
        yield Command("expire", f"password of user {name}", "chage", ["--lastday=0", name])
    if user.expires and (row is None or row[7] != str(user.expiry_day())):
        arguments = [f"--expiredate={user.expiry_day()}", name]
        yield Command("set", f"last day of user {name}", "chage", arguments)


def undoing(accounts: Accounts) -> Iterator[Command]:
    """Yield the commands that put back each password which a failed run has changed."""
    for name, password in accounts.once.stored.passwords.items():
        if (undo := password.undo) and (row := accounts.shadow.rows.get(name)):
            accounts.once.passwords[name] = undo.earlier
            if digest(row[1]) == undo.new_digest:
                yield _setting(name, undo.field)
                arguments = [f"--lastday={undo.last_change or -1}", name]
                yield Command("set", f"age of the password of user {name}", "chage", arguments)


def record_as_given(name: str, user: User, once: Once) -> None:
    """Count this user's password, with its lock and its expiry, as applied already."""
    if (said := _said_by(user, Password())) != Password():
        once.passwords[name] = said
    if user.expire_password:
        once.is_due(_expiry_step(name, user))


def _expiry_step(name: str, user: User) -> str:
    return f"expire-password:{name}:{digest(user.password_hash or '')}"


def _setting(name: str, field: str) -> Command:
    what = f"password of user {name}"
    return Command("set", what, "chpasswd", [AS_IT_IS], f"{name}:{field}\n")


def _said_by(user: User, last: Password) -> Password:
    return Password(
        last.digest if user.password_hash is None else digest(user.password_hash),
        last.is_locked if user.lock_password is None else user.lock_password,
        last.undo,
    )


def _last_given(name: str, user: User, present: str, accounts: Accounts) -> Password:
    """Return what settings last said of this password, as far as it has taken effect."""
    if accounts.are_restored or accounts.shadow.path in accounts.tree.planned:
        return Password()
    if (last := accounts.once.stored.passwords.get(name)) is None:
        # Release 0.2.0 recorded only the expiry, but also in a boot that failed later.
        has_expired = _expiry_step(name, user) in accounts.once.stored.done
        is_known = has_expired and is_usable(present) and user.expire_password
        return _said_by(
            user if is_known else accounts.before_the_upgrade.get(name, User()), Password()
        )
    is_cut_short = (
        last.undo and present == last.undo.field and digest(present) != last.undo.new_digest
    )
    return last.undo.earlier if last.undo and is_cut_short else last
