"""Noting, for `status`, what earlier settings made and the new ones no longer mention."""

from collections.abc import Iterator

from ebc_apply.accounts.databases import Database, Defaults
from ebc_apply.files import expansion
from ebc_apply.sections import ssh_keys, sudoers
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_apply.units import enabling
from ebc_apply.units.unit_install import UNITS
from ebc_core import state
from ebc_core.runtime import files, log, node
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.parsing import parse
from ebc_core.schema.provision import Provision, place
from ebc_core.schema.settings import Settings
from ebc_core.settings.tree import clean_path, quote
from ebc_core.state import leftovers
from ebc_core.state.leftovers import Kind, Leftover


def note(settings: Settings) -> None:
    """Call once `settings` have been applied. A fault here must not fail that."""
    try:
        earlier = leftovers.earlier_settings()
        with log.errors_only():  # Each of these has had its warnings.
            now, *before = (
                expansion.expand_logins(each, import_keys=False)
                for each in (settings, *map(parse, earlier))
            )
        found = [*leftovers.read(), *(each for old in before for each in _made_by(old, now))]
        unique = {(each.kind, each.name, each.item): each for each in found}.values()
        paths = _paths_of(now)
        leftovers.write([x for x in unique if not _is_mentioned(x, now, paths) and x.is_there()])
    except (Failure, OSError) as error:
        log.warn(f"`status` cannot list what earlier settings have left: {describe_error(error)}")
    files.remove(node.path(state.EARLIER_SETTINGS, follow=False))


def _made_by(old: Provision, now: Provision) -> Iterator[Leftover]:
    yield from _accounts(old, now)
    for path, file in old.files.items():
        if file.should_exist and file.contents is not None:
            yield _at_path("file", path)
        elif file.should_exist and file.append:
            path = clean_path(path)
            yield Leftover("appended text", path, f"{place('files', path)} = {{}}", path)
    yield from (_at_path("link", path) for path in old.links)
    yield from (_at_path("directory", path) for path in old.directories)
    links = enabling.recorded_links()
    for name, unit in old.units.items():
        if unit.enabled and (link := next(iter(links.get(name, ())), None)):
            yield Leftover("enabled unit", name, f"{place('units', name, 'enabled')} = false", link)
        if unit.mask:
            setting = f"{place('units', name, 'mask')} = false"
            yield Leftover("masked unit", name, setting, f"{UNITS}/{name}")
    yield from (_at_path("file", path) for path in _unit_files(old))


def _at_path(kind: Kind, path: str) -> Leftover:
    path = clean_path(path)
    return Leftover(kind, path, f"{place('files', path, 'should-exist')} = false", path)


def _accounts(old: Provision, now: Provision) -> Iterator[Leftover]:
    passwd, group, defaults = Database("passwd"), Database("group"), Defaults()
    tree, journal, uids, gids = Tree(), Journal(), passwd.ids(), group.ids()

    def of_user(kind: Kind, name: str, setting: str, path: str, item: str = "") -> Leftover:
        return Leftover(kind, name, f"{place('users', name)}.{setting}", path, item)

    for name, user in old.users.items():
        if not user.should_exist or name not in uids:
            continue
        home = passwd.rows[name][5]
        for key in ssh_keys.written_earlier(home, tree, journal):
            yield of_user("SSH key", name, "ssh-authorized-keys = []", ssh_keys.path_in(home), key)
        if user.password_hash:
            yield of_user("password", name, 'password-hash = ""', "/etc/shadow")
        if user.sudo:
            yield of_user("sudo", name, "sudo = false", sudoers.path_of(name))
        # The system's own accounts, such as root, were only adjusted.
        if user.create and (user.system or uids[name] in defaults.id_range("UID", system=False)):
            yield of_user("user", name, "should-exist = false", "/etc/passwd")
    for name in uids:
        for each in (dropped := _groups_of(name, old) - _groups_of(name, now)):
            others = ", ".join(quote(x) for x in group.with_member(name) if x not in dropped)
            yield of_user("membership", name, f"groups = [{others}]", "/etc/group", each)
    for name, given in old.groups.items():
        is_ordinary = gids.get(name, 0) in defaults.id_range("GID", system=False)
        if given.should_exist and (given.system or given.gid is not None or is_ordinary):
            setting = f"{place('groups', name, 'should-exist')} = false"
            yield Leftover("group", name, setting, "/etc/group")


def _groups_of(name: str, provision: Provision) -> set[str]:
    joined = {each for each, group in provision.groups.items() if name in group.members}
    if user := provision.users.get(name):
        joined |= {*map(str, user.groups or ()), *user.extra_groups}
    return joined


def _unit_files(provision: Provision) -> Iterator[str]:
    for name, unit in provision.units.items():
        if unit.contents is not None and not unit.mask:
            yield f"{UNITS}/{name}"
        yield from (f"{UNITS}/{name}.d/{dropin}" for dropin in unit.dropins)


def _paths_of(provision: Provision) -> set[str]:
    given = (*provision.files, *provision.links, *provision.directories, *_unit_files(provision))
    masks = (f"{UNITS}/{name}" for name, unit in provision.units.items() if unit.mask)
    return {*map(clean_path, given), *masks}


def _is_mentioned(leftover: Leftover, now: Provision, paths: set[str]) -> bool:
    kind, name = leftover.kind, leftover.name
    user, unit = now.users.get(name), now.units.get(name)
    if kind in ("SSH key", "sudo", "user"):  # A user's entry says all of its keys and its sudo.
        return user is not None
    if kind == "password":
        return user is not None and user.password_hash is not None
    if kind == "membership":
        return leftover.item in _groups_of(name, now) or bool(user and user.groups is not None)
    if kind == "group":
        users = now.users.items()
        used = (g for n, u in users for g in (n, u.primary_group, *_groups_of(n, now)))
        return name in now.groups or name in used
    if kind == "enabled unit":
        return unit is not None and unit.enabled is not None
    return leftover.path in paths
