"""Each user's keys, in `~/.ssh/authorized_keys` or wherever else sshd looks for them."""

import posixpath
from contextlib import suppress

from ebc_apply.accounts.databases import Database
from ebc_apply.planning.planner import Planner
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.logins.keys import key_fault
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import place
from ebc_core.sections.accounts import User
from ebc_core.sections.files import Directory, File
from ebc_core.state import given as gifts

_FIELDS = ("ssh-authorized-keys", "ssh-import-ids")


def path_in(home: str) -> str:
    return f"{home.rstrip('/')}/.ssh/authorized_keys"


def written_earlier(home: str, tree: Tree, journal: Journal) -> list[str]:
    """Return the keys that earlier runs added for this home's user, and that are still there."""
    sshd, paths = SshdConfig(tree), [path_in(home)]
    if sshd.own_key_file("a", "1", "/a") != path_in("/a"):
        rows = (row for row in Database("passwd", tree).lines if row[5] == home)
        paths += [sshd.own_key_file(row[0], row[2], home) for row in rows]
    return [key for path in dict.fromkeys(paths) for key in written_in(path, tree, journal)]


def written_in(path: str, tree: Tree, journal: Journal) -> list[str]:
    """Return the keys that earlier runs added to this file, and that are still there."""
    ours = journal.recorded(tree.resolve(path), "line")
    present = set((tree.read(path) or "").split("\n")) if ours else set()
    return [key for key in ours if key in present]


def plan(users: dict[str, User], planner: Planner, origin: str | None) -> None:
    if not users:
        return
    tree, accounts = planner.tree, planner.accounts
    residents: dict[str, list[str]] = {}
    for name, home in accounts.homes().items():
        with suppress(Failure, OSError):
            residents.setdefault(tree.resolve(home, follow=True), []).append(name)
    sshd, of_others = SshdConfig(tree), _given_by_others(origin, planner)
    keys: dict[str, dict[str, list[str]]] = {}  # By home, and then by user.
    for name, user in users.items():
        if user.should_exist:
            home = tree.resolve(accounts.home_and_gid(name)[0], follow=True)
            own = [key.strip() for key in user.ssh_authorized_keys if key.strip()]
            path = sshd.own_key_file(name, str(accounts.uid(name, "")), home)
            if (own or user.ssh_import_ids) and all(map(key_fault, own)) and origin != state.ACCESS:
                own += _kept_meanwhile(name, path, planner, with_imported=bool(own))
            own += of_others.get(name, ())
            if not path.startswith(f"{home.rstrip('/')}/"):
                tree.now_planning(*accounts.keys_of(name, *_FIELDS))
                if own or planner.has_lines(path):  # sshd reads it as the user.
                    planner.lines(path, own, File(mode=0o644))
                own = []
            keys.setdefault(home, {})[name] = own
    names = accounts.names_by_uid()
    for home, given in keys.items():
        owners = _owners(home, residents.get(home, list(given)), given, names, planner)
        for name in given.keys() - owners:
            if given[name]:
                raise Failure(
                    f"{place('users', name)}: the home {home} is that of {owners[0]}, whose "
                    f"account the keys would open; give {name} another home-dir"
                )
        if ours := [name for name in given if name in owners]:
            tree.now_planning(*(key for name in ours for key in accounts.keys_of(name, *_FIELDS)))
            path = sshd.own_key_file(ours[0], str(accounts.uid(ours[0], "")), home)
            if path != path_in(home):
                _keys(ours[0], home, path_in(home), [], planner)
            if path.startswith(f"{home.rstrip('/')}/"):
                _keys(ours[0], home, path, [key for name in ours for key in given[name]], planner)


def _kept_meanwhile(name: str, path: str, planner: Planner, with_imported: bool) -> list[str]:
    """Return the earlier keys of a user whose new ones are garbled, or were not imported."""
    earlier = written_in(path, planner.tree, planner.journal)
    kept = [
        key for key in earlier if not key_fault(key) and (with_imported or " # from " not in key)
    ]
    if kept:
        log.warn(f"{place('users', name)}: the earlier SSH keys stay, since no new one is usable")
    return kept


def _given_by_others(origin: str | None, planner: Planner) -> dict[str, list[str]]:
    """Return, by user, the keys that settings of another origin gave and that are still there."""
    found: dict[str, list[str]] = {}
    with suppress(Failure):  # A damaged record must not cost the logins.
        for gift in gifts.read().by_others_than(origin) if planner.journal.has_any("line") else ():
            if gift.kind == "SSH key" and gift.is_there():
                found.setdefault(gift.name, []).append(gift.item)
    return found


def _owners(
    home: str,
    residents: list[str],
    keys: dict[str, list[str]],
    names: dict[int, list[str]],
    planner: Planner,
) -> list[str]:
    """Return the user whose keys belong in this home, with any other names of the same uid."""
    for path in (home, f"{home.rstrip('/')}/.ssh"):
        if item := planner.tree.get(path):
            owners = names.get(item.uid, [])
            is_foreign = item.uid != 0 and path == home
            if owners and (is_foreign or not set(owners).isdisjoint(residents)):
                return owners
    if "root" in residents:
        return names.get(0, ["root"])
    if planner.tree.get(home):  # It belongs to none of them, as with system users in /.
        residents = [name for name in residents if keys.get(name)] or residents
    return residents[:1]


def _keys(name: str, home: str, path: str, keys: list[str], planner: Planner) -> None:
    gid, parent = planner.accounts.home_and_gid(name)[1], posixpath.dirname(path)
    for folder in (home, parent) if keys else ():
        found = planner.tree.get(folder)
        if found is None or found.kind != "directory" or folder in planner.tree.implied:
            planner.directory(folder, Directory(user=name, group=gid, mode=0o700))
    folder_item = planner.tree.get(parent)
    if keys or (folder_item and folder_item.kind == "directory" and planner.has_lines(path)):
        planner.lines(path, keys, File(user=name, group=gid, mode=0o600))
