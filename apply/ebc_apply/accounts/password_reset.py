"""A password that the owner has reset at the platform. It counts as the user's own choice."""

from ebc_apply.accounts import checks, logins, passwords, shadow_tools
from ebc_core import state
from ebc_core.logins.hashes import is_password_hash
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure
from ebc_core.sections.accounts import DefaultUser
from ebc_core.settings.tree import lookup


def give_to_the_default_user(hashed: str) -> None:
    if not is_password_hash(hashed) or ":" in hashed or not hashed.isprintable():
        raise Failure("give one password hash on stdin, as from `openssl passwd -6`")
    if node.takes_only_signed():
        raise Failure(f"a platform's password is not signed, so {node.ALLOWED_SIGNERS} forbids it")
    with state.turn():
        given = lookup(state.read_settings() or {}, "provision", "default-user")
        if not lookup(given, "enabled"):
            raise Failure("the delivered settings have no default user")
        names = DefaultUser(name=given.get("name"), usual_name=given.get("usual-name"))
        checks.check_databases(changes_users=True)
        line = f"{logins.default_name(names)}:{hashed}\n"
        shadow_tools.call("chpasswd", passwords.AS_IT_IS, stdin=line)
