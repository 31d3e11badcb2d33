"""Each user's `~/.ssh/authorized_keys`."""

from contextlib import suppress

from ebc_apply.planning.planner import Planner
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import place
from ebc_core.sections.accounts import User
from ebc_core.sections.files import Directory, File


def path_in(home: str) -> str:
    return f"{home.rstrip('/')}/.ssh/authorized_keys"


def written_earlier(home: str, tree: Tree, journal: Journal) -> list[str]:
    """Return the keys that earlier runs added in this home, and that are still there."""
    ours = journal.recorded(tree.resolve(path := path_in(home)), "line")
    present = set((tree.read(path) or "").split("\n")) if ours else set()
    return [key for key in ours if key in present]


def plan(users: dict[str, User], planner: Planner) -> None:
    if not users:
        return
    tree, accounts = planner.tree, planner.accounts
    residents: dict[str, list[str]] = {}
    for name, home in accounts.homes().items():
        with suppress(Failure, OSError):
            residents.setdefault(tree.resolve(home, follow=True), []).append(name)
    keys: dict[str, dict[str, list[str]]] = {}  # By home, and then by user.
    for name, user in users.items():
        if user.should_exist:
            home = tree.resolve(accounts.home_and_gid(name)[0], follow=True)
            own = [key.strip() for key in user.ssh_authorized_keys if key.strip()]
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
            fields = ("ssh-authorized-keys", "ssh-import-ids")
            tree.now_planning(*(key for name in ours for key in accounts.keys_of(name, *fields)))
            _keys(ours[0], home, [key for name in ours for key in given[name]], planner)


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


def _keys(name: str, home: str, keys: list[str], planner: Planner) -> None:
    home, gid = home.rstrip("/"), planner.accounts.home_and_gid(name)[1]
    path = path_in(home)
    for folder in (home or "/", f"{home}/.ssh") if keys else ():
        found = planner.tree.get(folder)
        if found is None or found.kind != "directory" or folder in planner.tree.implied:
            planner.directory(folder, Directory(user=name, group=gid, mode=0o700))
    folder_item = planner.tree.get(f"{home}/.ssh")
    if keys or (folder_item and folder_item.kind == "directory" and planner.has_lines(path)):
        planner.lines(path, keys, File(user=name, group=gid, mode=0o600))
