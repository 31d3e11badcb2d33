"""Noticing that the settings give SSH keys, and that none of them opens the machine."""

from ebc_apply.accounts import logins
from ebc_core import state
from ebc_core.logins.keys import key_fault
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.settings import Settings
from ebc_core.settings import platform


def check(settings: Settings) -> None:
    """Fail if no key is usable, so that safe mode gives the platform's. Without it, only warn."""
    own = [x for x in (*settings.provision.users.values(), settings.provision.default_user) if x]
    own = [user for user in own if user.should_exist]
    lines = [key for user in own for key in user.ssh_authorized_keys if key.strip()[:1] not in "#"]
    if not (lines or any(user.ssh_import_ids for user in own)) or _has_usable_key(settings):
        return
    faults = filter(None, map(key_fault, lines))
    cause = next((f"one {fault}" for fault in faults), "no account got one")
    message = f"the settings give SSH keys, but none is usable: {cause}"
    if state.exists(state.ACCESS):
        raise Failure(message)
    log.warn(message)


def _has_usable_key(settings: Settings) -> bool:
    provision = settings.provision
    if provision.ssh and provision.ssh.root_keys == "refuse":  # Those keys only print advice.
        provision = provision.replace(ssh=None)
    with log.errors_only():  # The files phase has warned.
        users = logins.expand(provision, platform.read(settings.platform)).users
    users = {name: user for name, user in users.items() if user.should_exist}
    keys = [key for user in users.values() for key in user.ssh_authorized_keys]
    for name in (name for name, user in users.items() if user.ssh_import_ids):
        from ebc_apply.files import key_imports  # The HTTP client is slow to load.

        keys += [key for key in key_imports.installed(name) if " # from " in key]
    return not all(map(key_fault, keys))
