"""Deciding which files with `defer = "for-owner"` really have to wait for the packages."""

from ebc_core.logins.passwd import Database
from ebc_core.runtime import plain_files
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup

FOR_OWNER = "for-owner"


def drop_needless(settings: Table, on_node: bool) -> None:
    """Remove that deferral from each file whose owner the settings or the image provide."""
    files = entries(settings, "provision", "files")
    if not (waiting := [file for _, file in files if lookup(file, "defer") == FOR_OWNER]):
        return
    users, groups = _declared(settings)
    if on_node:
        users |= _names_in("passwd")
        groups |= _names_in("group")
    for file in waiting:
        owners = ((file.get("user"), users), (file.get("group"), groups))
        if all(not isinstance(name, str) or name in known for name, known in owners):
            del file["defer"]


def _declared(settings: Table) -> tuple[set[str], set[str]]:
    """Return the users and the groups that the files phase is sure to make."""
    users = dict(entries(settings, "provision", "users"))
    if isinstance(name := lookup(settings, "provision", "default-user", "name"), str):
        users.setdefault(name, settings["provision"]["default-user"])
    made = {name: user for name, user in users.items() if _is_made(user)}
    groups = {name for name, group in entries(settings, "provision", "groups") if _is_made(group)}
    for name, user in made.items():
        if "primary-group" not in user and not user.get("no-user-group"):
            groups.add(name)
    return {"root", *made}, {"root", *groups}


def _is_made(account: object) -> bool:
    switches = ("create", "should-exist", "enabled")
    return isinstance(account, dict) and all(account.get(key, True) for key in switches)


def _names_in(database: str) -> set[str]:
    return set(Database(database, plain_files).rows)
