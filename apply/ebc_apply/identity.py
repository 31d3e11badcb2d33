"""Giving a clone its own identity: no login of its original, new host keys, a new machine id."""

import os

from msgspec.structs import replace

from ebc_apply.accounts import passwords
from ebc_apply.accounts.databases import Database
from ebc_apply.files import gifts
from ebc_apply.job import Action, Job
from ebc_apply.sections import host_keys, ssh
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import files, mounts, node, selinux, systemd
from ebc_core.schema.settings import Settings
from ebc_core.state import given

_MACHINE_ID, _DBUS_ID = "/etc/machine-id", "/var/lib/dbus/machine-id"
# The journal's folder is named after the machine id, and DHCP's client id is made from it.
_USERS_OF_THE_ID = ("systemd-journald", "systemd-networkd", "NetworkManager")


def renew() -> list[Action]:
    """Remove the original's logins, and make new host keys and a new machine id.

    Call this before anything is applied. The marker goes last, so a kill only repeats the work.
    """
    remove_fetched_user_data()
    actions = [*_take_back_access(), *_renew_host_keys(), *_renew_machine_id()]
    state.remove(state.RENEWAL_DUE)
    return actions


def remove_fetched_user_data() -> bool:
    """Remove the user data that the original's boothooks wrote, and tell whether there was any.

    The clone's gather may have read it, so that has to be repeated.
    """
    with given.changing() as record:
        for path in (paths := record.fetched_user_data()):
            state.remove(state.GATHERED)
            state.remove(path)
        record.includes = []
    return bool(paths)


def _take_back_access() -> list[Action]:
    """Take back all that the original's settings gave, even a password that was changed since."""
    shadow = Database("shadow").rows

    def as_it_is(gift: given.Gift) -> given.Gift:
        if gift.kind != "password" or gift.name not in shadow:
            return gift
        return replace(gift, item=passwords.digest(shadow[gift.name][1].lstrip("!*")))

    return gifts.note(Job(Settings(), state.SETTINGS, dry_run=False), as_it_is)


def _renew_host_keys() -> list[Action]:
    if (state.read_record(state.REPORTS["gather"]) or {}).get("keeps_host_keys"):
        return []
    removed = list(filter(state.remove, host_keys.on_disk(Tree())))
    host_keys.claim_those_to_come()
    if removed and node.is_live():
        ssh.activate(removed)
    return [Action("remove", path) for path in removed]


def _renew_machine_id() -> list[Action]:
    """Write a new machine id. Under --root it is only emptied, and systemd makes the new one."""
    # A mount there has the id that systemd made at this boot.
    if not state.exists(_MACHINE_ID) or node.path(_MACHINE_ID) in mounts.points():
        return []
    new = f"{os.urandom(16).hex()}\n" if node.is_live() else ""
    if not os.path.islink(node.path(_DBUS_ID, follow=False)):
        state.remove(_DBUS_ID)  # systemd would take the id from it, and D-Bus does without.
    files.write(node.path(_MACHINE_ID), new.encode(), 0o444)
    if systemd.is_running():
        selinux.relabel([_MACHINE_ID])
        systemd.restart_those_that_run([f"{name}.service" for name in _USERS_OF_THE_ID])
    return [Action("write", _MACHINE_ID)]
