"""Foreseeing whether settings without a usable key take away the last way to log in."""

from ebc_apply.accounts import access
from ebc_apply.accounts.databases import Database
from ebc_apply.sections import ssh_keys
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.logins.hashes import is_usable
from ebc_core.logins.keys import data_of
from ebc_core.schema.provision import Provision
from ebc_core.sections.accounts import User
from ebc_core.state import given


def would_go(users: dict[str, User], provision: Provision) -> bool:
    """Tell whether somebody can log in now, and nobody could once `users` replace the earlier."""
    staying = [user for user in users.values() if user.should_exist]
    files = (path for path, file in provision.files.items() if file.should_exist)
    if any(is_usable(x.password_hash or "") and not x.lock_password for x in staying) or any(
        "/authorized_keys" in path for path in files
    ):
        return False
    tree, journal, record, passwd = Tree(), Journal(), given.read(), Database("passwd")
    others = {(x.name, x.item) for x in record.by_others_than(state.SETTINGS)}
    passwords = {x.name for x in record.by_settings or () if x.kind == "password" and x.is_there()}

    def stays(login: access.Login) -> bool:
        name, user = login.name, users.get(login.name, User())
        ours = ssh_keys.written_earlier(passwd.rows[name][5], tree, journal)
        going = {data_of(key) for key in ours if (name, key) not in others} - {None}
        has_password = login.password and name not in passwords and not user.lock_password
        return user.should_exist and (login.ssh_keys > len(going) or has_password)

    now = access.logins(tree)
    return bool(now) and not any(map(stays, now))
