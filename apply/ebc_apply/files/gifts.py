"""Working out what the settings gave, and what earlier settings have left behind."""

from collections.abc import Iterator

from msgspec.structs import replace

from ebc_apply.accounts.databases import Database, Defaults
from ebc_apply.files import expansion
from ebc_apply.sections import ssh_keys, sudoers
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_apply.units import enabling
from ebc_apply.units.unit_install import UNITS
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.parsing import parse
from ebc_core.schema.provision import Provision, place
from ebc_core.schema.settings import Settings
from ebc_core.settings.tree import clean_path, quote
from ebc_core.state import given
from ebc_core.state.given import Gift, Kind

# For each kind, the table and the assignment that remove it. The other kinds are paths.
_REMEDIES = {
    "SSH key": ("users", ".ssh-authorized-keys = []"),
    "password": ("users", '.password-hash = ""'),
    "sudo": ("users", ".sudo = false"),
    "user": ("users", ".should-exist = false"),
    "group": ("groups", ".should-exist = false"),
    "enabled unit": ("units", ".enabled = false"),
    "masked unit": ("units", ".mask = false"),
    "appended text": ("files", " = {}"),
}


def note(settings: Settings) -> None:
    """Record what the applied settings gave, and which earlier gifts they no longer mention."""
    with given.changing() as record:
        try:
            with log.errors_only():  # Each of these has had its warnings.
                now, *unlisted = (
                    expansion.expand_logins(each, import_keys=False)
                    for each in (settings, *map(parse, record.unlisted))
                )
            earlier = [*record.dropped, *(record.by_settings or ())]
            earlier += [gift for old in unlisted for gift in _given_by(old)]
            unique = {(each.kind, each.name, each.item): each for each in earlier}.values()
            paths = _paths_of(now) if earlier else set()
            dropped = [x for x in unique if not _is_mentioned(x, now, paths) and x.is_there()]
            record.dropped = [_with_remedy(each, dropped) for each in dropped]
            record.by_settings = list(_given_by(now))
        except (Failure, OSError) as error:
            log.warn(f"`status` cannot list what earlier settings left: {describe_error(error)}")
        record.unlisted = []


def _with_remedy(gift: Gift, dropped: list[Gift]) -> Gift:
    """Return a dropped gift with the setting that would remove it."""
    if gift.kind == "membership":
        gone = {x.item for x in dropped if (x.kind, x.name) == (gift.kind, gift.name)}
        kept = (quote(x) for x in Database("group").with_member(gift.name) if x not in gone)
        table, assignment = "users", f".groups = [{', '.join(kept)}]"
    else:
        table, assignment = _REMEDIES.get(gift.kind, ("files", ".should-exist = false"))
    return replace(gift, remove_with=place(table, gift.name) + assignment)


def _given_by(provision: Provision) -> Iterator[Gift]:
    if provision.users or provision.groups:
        yield from _accounts(provision)
    for path, file in provision.files.items():
        if file.should_exist and (file.contents is not None or file.append):
            yield _at_path("appended text" if file.contents is None else "file", path)
    yield from (_at_path("link", path) for path in provision.links)
    yield from (_at_path("directory", path) for path in provision.directories)
    links = enabling.recorded_links() if provision.units else {}
    for name, unit in provision.units.items():
        if unit.enabled and (link := next(iter(links.get(name, ())), None)):
            yield Gift("enabled unit", name, link)
        if unit.mask:
            yield Gift("masked unit", name, f"{UNITS}/{name}")
    yield from (_at_path("file", path) for path in _unit_files(provision))


def _at_path(kind: Kind, path: str) -> Gift:
    return Gift(kind, clean_path(path), clean_path(path))


def _accounts(provision: Provision) -> Iterator[Gift]:
    passwd, defaults, tree, journal = Database("passwd"), Defaults(), Tree(), Journal()
    uids, gids = passwd.ids(), Database("group").ids()
    for name, user in provision.users.items():
        if not user.should_exist or name not in uids:
            continue
        home = passwd.rows[name][5]
        for key in ssh_keys.written_earlier(home, tree, journal):
            yield Gift("SSH key", name, ssh_keys.path_in(home), key)
        if user.password_hash:
            yield Gift("password", name, "/etc/shadow")
        if user.sudo:
            yield Gift("sudo", name, sudoers.path_of(name))
        # The system's own accounts, such as root, were only adjusted.
        if user.create and (user.system or uids[name] in defaults.id_range("UID", system=False)):
            yield Gift("user", name, "/etc/passwd")
        for each in (*map(str, user.groups or ()), *user.extra_groups):
            yield Gift("membership", name, "/etc/group", each)
    for name, group in provision.groups.items():
        yield from (Gift("membership", member, "/etc/group", name) for member in group.members)
        is_ordinary = gids.get(name, 0) in defaults.id_range("GID", system=False)
        if group.should_exist and (group.system or group.gid is not None or is_ordinary):
            yield Gift("group", name, "/etc/group")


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


def _is_mentioned(gift: Gift, now: Provision, paths: set[str]) -> bool:
    kind, name = gift.kind, gift.name
    user, unit = now.users.get(name), now.units.get(name)
    if kind in ("SSH key", "sudo", "user"):  # A user's entry says all of its keys and its sudo.
        return user is not None
    if kind == "password":
        return user is not None and user.password_hash is not None
    if kind == "membership":
        return gift.item in _groups_of(name, now) or bool(user and user.groups is not None)
    if kind == "group":
        users = now.users.items()
        used = (g for n, u in users for g in (n, u.primary_group, *_groups_of(n, now)))
        return name in now.groups or name in used
    if kind == "enabled unit":
        return unit is not None and unit.enabled is not None
    return gift.path in paths
