"""Noticing that the settings would open the machine to nobody, although they were meant to."""

from ebc_apply.accounts import logins
from ebc_core import state
from ebc_core.logins.keys import MISPLACED, key_fault
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.settings import Settings
from ebc_core.sections.accounts import User
from ebc_core.settings import platform
from ebc_core.state.progress import progress


def check(settings: Settings) -> None:
    """Fail if no key is usable, so that safe mode gives the platform's. Without it, only warn."""
    if message := _why_none_is_usable(settings):
        if state.exists(state.ACCESS):
            raise Failure(message)
        log.warn(message)


def check_ahead(settings: Settings) -> None:
    """Refuse new settings for a machine that is in order, if they lock it by what seems a slip."""
    users = _users(settings)
    if any(user.ssh_import_ids for user in users.values()) or _has_usable_key(settings):
        return  # What an import brings is not known yet.
    if state.exists(state.ACCESS):
        check(settings)
    if (warnings := _warnings_of_the_gather()) and not _lines(settings):
        from ebc_apply.files import last_login  # Few runs get this far.

        if last_login.would_go(users, settings.provision):
            raise Failure(
                "nobody could log in with the new settings, and a part of the user data was left "
                f"out; correct that first: {warnings[0]}"
            )


def _why_none_is_usable(settings: Settings) -> str | None:
    lines, has_imports = _lines(settings), any(user.ssh_import_ids for user in _own(settings))
    misplaced = [text for text in _warnings_of_the_gather() if MISPLACED in text]
    if not (lines or has_imports or misplaced) or _has_usable_key(settings):
        return None
    faults = [f"one {fault}" for fault in map(key_fault, lines) if fault]
    cause = [*misplaced, *faults, "no account got one"][0]
    return f"the settings give SSH keys, but none is usable: {cause}"


def _warnings_of_the_gather() -> list[str]:
    report = progress().gather.report
    return [text for text in (report.warnings if report else ()) if not log.is_advice(text)]


def _own(settings: Settings) -> list[User]:
    users = (*settings.provision.users.values(), settings.provision.default_user)
    return [user for user in users if user and user.should_exist]


def _lines(settings: Settings) -> list[str]:
    keys = (key for user in _own(settings) for key in user.ssh_authorized_keys)
    return [key for key in keys if key.strip()[:1] not in "#"]


def _users(settings: Settings) -> dict[str, User]:
    provision = settings.provision
    if provision.ssh and provision.ssh.root_keys == "refuse":  # Those keys only print advice.
        provision = provision.replace(ssh=None)
    with log.errors_only():  # The files phase warns.
        return logins.expand(provision, platform.read(settings.platform)).users


def _has_usable_key(settings: Settings) -> bool:
    users = {name: user for name, user in _users(settings).items() if user.should_exist}
    keys = [key for user in users.values() for key in user.ssh_authorized_keys]
    for name in (name for name, user in users.items() if user.ssh_import_ids):
        from ebc_apply.files import key_imports  # The HTTP client is slow to load.

        keys += [key for key in key_imports.installed(name) if " # from " in key]
    return not all(map(key_fault, keys))
