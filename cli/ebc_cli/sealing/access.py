"""Removing the keys, passwords, sudo rules and memberships that the user data gave."""

from collections.abc import Collection, Iterator
from functools import partial

from ebc_cli.sealing import logins
from ebc_cli.sealing.removal import Removal, of_lines, of_paths, remove_lines
from ebc_cli.sealing.sources import Sources
from ebc_core import state
from ebc_core.logins import keys as ssh_keys
from ebc_core.logins import sudoers
from ebc_core.logins.hashes import secret_in
from ebc_core.logins.passwd import Database
from ebc_core.runtime import plain_files
from ebc_core.runtime.plain_files import lines, paths_in
from ebc_core.sections.accounts import User
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import given, outline

_OUR_SUDO = f"{sudoers.FOLDER}/90-early-boot-config-"
_DELIVERED = (state.SETTINGS, state.ACCESS)


def keys(sources: Sources, kept_users: Collection[str]) -> Iterator[Removal]:
    """Remove the keys, whatever options or comment they have been given since."""
    platforms = {ssh_keys.data_of(key) for key in given.platform_keys(sources.record)}
    for path, name in logins.key_files().items():
        written = sources.record.paths.get(path)
        is_given_whole = written and written.origin in _DELIVERED and _is_a_file_entry(written)
        found = {line: data for line in lines(path) if (data := ssh_keys.data_of(line))}
        kinds = {}
        for line, data in found.items():
            is_given = name not in kept_users and (is_given_whole or sources.user_data_has(data))
            if data in platforms or (is_given and not sources.image_has(data)):
                kinds[line] = "platform key" if data in platforms else "SSH key"
        # An Ignition config could not write its file again over one that we had emptied.
        goes_whole = is_given_whole and kinds.keys() == found.keys()
        for line, kind in kinds.items():
            remove = (
                partial(state.remove, path) if goes_whole else partial(remove_lines, path, [line])
            )
            yield Removal(kind, f"{name}: {ssh_keys.describe(line)}", path, remove, line)


def _is_a_file_entry(written: given.Written) -> bool:
    return bool(written.is_new) and any(key[:2] == ["provision", "files"] for key in written.keys)


def appended_sudo(sources: Sources, kept_users: Collection[str]) -> Iterator[Removal]:
    """Remove the rules for single users that were appended to a file of the image."""
    names = {each.name for each in logins.accounts()} - {"root", *kept_users}
    given = {each for table in sources.tables for each in _appended_lines(table)}
    given -= set(_appended_lines(sources.image))
    for path in ("/etc/sudoers", *paths_in(sudoers.FOLDER)):
        rules = [x for x in lines(path) if (path, x) in given and names & {*x.split()[:1]}]
        yield from of_lines("sudo", path, rules)


def _appended_lines(table: Table) -> Iterator[tuple[str, str]]:
    for path, file in entries(table, "provision", "files"):
        texts = (each for each in lookup(file, "append") or () if isinstance(each, str))
        yield from ((path, line) for text in texts for line in text.split("\n"))


def of_accounts(sources: Sources, spared: Collection[str]) -> Iterator[Removal]:
    """Remove passwords, sudo and memberships. `spared` are the users that are kept, or go whole."""
    for name, field, *_ in Database("shadow", plain_files).lines:
        if name not in spared and (hashed := secret_in(field)):
            is_given = any(map(sources.user_data_has, (hashed, outline.digest_of(hashed))))
            if is_given and not sources.image_has(hashed):
                clear = partial(logins.run_tool, "usermod", "--password", "*", name)
                yield Removal("password", name, "/etc/shadow", clear, name)
    for path in (each for each in paths_in(sudoers.FOLDER) if each.startswith(_OUR_SUDO)):
        name, written = (
            path.removeprefix(_OUR_SUDO).replace("+", "."),
            sources.record.paths.get(path),
        )
        is_given = name not in spared and (written is None or written.origin in _DELIVERED)
        if is_given and not sources.image_users.get(name, User()).sudo:
            yield from of_paths("sudo", path)
    groups = Database("group", plain_files)
    for name, group in sorted({(x.name, x.item) for x in sources.gifts if x.kind == "membership"}):
        if name not in spared and group in groups.with_member(name):
            own = sources.image_users.get(name, User())
            if group not in (*(own.groups or ()), *own.extra_groups):
                leave = partial(logins.run_tool, "gpasswd", "--delete", name, group)
                yield Removal("membership", f"{name} in {group}", "/etc/group", leave, name)
