"""Working out what the settings gave, and what earlier settings gave and these do not."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from ebc_apply.accounts import access
from ebc_apply.accounts.databases import Database, Defaults
from ebc_apply.files import expansion
from ebc_apply.job import Action, Job
from ebc_apply.sections import ssh_keys, sudoers
from ebc_apply.tree import content, once
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_apply.units import enabling
from ebc_apply.units.unit_install import UNITS
from ebc_core import state
from ebc_core.logins.hashes import is_usable
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.runtime import log, planning
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.parsing import parse
from ebc_core.schema.provision import Provision, place
from ebc_core.schema.settings import Settings
from ebc_core.sections.accounts import User
from ebc_core.settings.tree import Table, clean_path, quote
from ebc_core.state import given, outline
from ebc_core.state.given import ACCESS, Gift, Given, Kind

_SHAREABLE: tuple[Kind, ...] = ("SSH key", "password", "membership")  # Sudo rules have one origin.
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


def note(job: Job, updated: Callable[[Gift], Gift] = lambda gift: gift) -> list[Action]:
    """Record what the applied settings gave, and take back the access that they no longer give.

    The other gifts of earlier delivered settings are kept as leftovers, for `status`.
    `updated` gives what an earlier gift counts as now.
    """
    if (origin := job.origin) is None:  # A stream has no earlier self.
        return []
    try:
        record = given.read()
    except Failure:
        record = Given()  # `changing` warns of it.
    is_delivered = origin == state.SETTINGS
    try:
        now = _expanded(job.settings)
        earlier, older = record.by_files.get(origin, []), list[Gift]()
        joined = set(once.Once().stored.joined)
        if is_delivered:
            earlier, older = _earlier(record, joined)
            earlier = list(map(updated, earlier))
        joined |= _memberships([*earlier, *older])
        if is_delivered and record.by_settings is None and state.exists(state.APPLIED):
            joined |= _memberships(list(_accounts(now)))  # Release 0.2.0 has applied these.
        paths = _paths_of(now) if earlier or older else set()
        unique = {(each.kind, each.name, each.item): each for each in (*older, *earlier)}.values()
        dropped = [x for x in unique if not _is_mentioned(x, now, paths) and x.is_there()]
        ours, others = set(earlier), record.by_others_than(origin)
        shared = {(x.kind, x.name, x.item) for x in others if x.kind in _SHAREABLE}
        due = [x for x in dropped if x.kind in ACCESS and x in ours]
        due = [x for x in due if (x.kind, x.name, x.item) not in shared]
        if is_delivered:
            due += [x for x in dropped if x in ours and _is_our_way_in_file(x, record)]
        actions, put_off = _take_back(due, now, job)
        if job.dry_run:
            return actions
        taken = {x for x in due if x.kind not in ACCESS and x not in put_off}
        dropped = [each for each in dropped if each.is_there() and each not in taken]
        gifts = [x for x in _given_by(now, joined) if not _is_anothers_key(x, now, shared)]
        dropped = list(dict.fromkeys(_with_remedy(each, dropped) for each in dropped))
    except (Failure, OSError) as error:
        log.warn(f"what earlier settings gave stays, and is not listed: {describe_error(error)}")
        gifts, actions = None, []
    if job.dry_run:
        return actions
    with given.changing() as record:
        if is_delivered:
            record.forget_replaced_settings()
            if gifts is not None:
                record.dropped, record.by_settings = dropped, gifts + put_off
        elif gifts is not None:
            record.by_files.pop(origin, None)
            if own := [each for each in (*gifts, *put_off) if each.kind in ACCESS]:
                record.by_files[origin] = own
    if is_delivered:
        once.settle()
    return actions


def _is_our_way_in_file(gift: Gift, record: Given) -> bool:
    """Tell whether a file gives a network or access, was made by us, and has not been edited."""
    from ebc_apply.files import undo  # A first boot has no use for it.

    if gift.kind == "appended text":  # Only our text goes, and only if it is as we left it.
        return gift.path == "/etc/sudoers" or undo.gives_a_way_in(gift.path)
    if gift.kind not in ("file", "link") or not undo.gives_a_way_in(gift.path):
        return False
    tree = Tree()
    item, written = tree.get(path := tree.resolve(gift.path)), record.paths.get(path)
    if not (item and written and written.origin == state.SETTINGS):
        return False
    is_new = written.is_new
    if is_new is None:  # In doubt, a sudo rule goes, and a clone keeps no way in of its original.
        is_new = gift.path.startswith("/etc/sudoers.d/") or state.exists(state.RENEWAL_DUE)
    has_only_keys = "/.ssh/" in gift.path  # The image may count on any other file of its own.
    return (is_new or has_only_keys) and content.has_digest(written.digest)(item.substance())


def _expanded(settings: Settings) -> Provision:
    with log.errors_only():  # They have had their warnings.
        return expansion.expand_logins(settings, import_keys=False)


def _earlier(record: Given, joined: set[str]) -> tuple[list[Gift], list[Gift]]:
    """Return the gifts of the settings before these, and those that were dropped before that."""

    def of(tables: list[Table], joined: set[str] | None) -> list[Gift]:
        return [x for each in tables for x in _given_by(_expanded(parse(each)), joined)]

    # Release 0.2.0 did not record which of the memberships in its settings it had to add.
    earlier = of(record.applied_at_the_upgrade, None)
    earlier += [*of(record.unlisted, joined), *(record.by_settings or ())]
    earlier += [gift for gift in of(record.failed, joined) if gift.kind in ACCESS]
    return earlier, [*record.dropped, *of(record.replaced_before_the_upgrade, None)]


def _memberships(gifts: list[Gift]) -> set[str]:
    return {f"{each.name}:{each.item}" for each in gifts if each.kind == "membership"}


def _is_anothers_key(gift: Gift, now: Provision, shared: set[tuple[Kind, str, str]]) -> bool:
    if gift.kind != "SSH key" or (gift.kind, gift.name, gift.item) not in shared:
        return False
    return gift.item not in map(str.strip, now.users[gift.name].ssh_authorized_keys)


def _take_back(due: list[Gift], now: Provision, job: Job) -> tuple[list[Action], list[Gift]]:
    """Return what was done, and the gifts that are left for the next run to take back."""
    if not due:
        return [], []
    from ebc_apply.files import taking_back  # A first boot has no use for it.

    meant = {
        name
        for name, user in now.users.items()
        if user.should_exist
        and (user.ssh_authorized_keys or user.ssh_import_ids or _has_password(user))
    }
    try:
        is_in_place = planning.is_on() or not job.dry_run
        if state.exists(state.NO_SOURCE):
            return [], due
        if meant and is_in_place and meant.isdisjoint(x.name for x in access.logins(Tree())):
            raise Failure("none of the logins in the new settings works")
        return [
            *taking_back.from_files(due, now, job),
            *taking_back.from_accounts(due, now, job),
        ], []
    except (Failure, OSError) as error:
        log.warn(f"the access that earlier settings gave stays for now: {describe_error(error)}")
        return [], due


def _has_password(user: User) -> bool:
    return is_usable(user.password_hash or "") and not user.lock_password


def _with_remedy(gift: Gift, dropped: list[Gift]) -> Gift:
    """Return a dropped gift with the setting that would remove it."""
    if gift.kind == "membership":
        gone = {x.item for x in dropped if (x.kind, x.name) == (gift.kind, gift.name)}
        kept = (quote(x) for x in Database("group").with_member(gift.name) if x not in gone)
        table, assignment = "users", f".groups = [{', '.join(kept)}]"
    else:
        table, assignment = _REMEDIES.get(gift.kind, ("files", ".should-exist = false"))
    item = "" if gift.kind == "password" else gift.item  # `status` shows it.
    return replace(gift, item=item, remove_with=place(table, gift.name) + assignment)


def _given_by(provision: Provision, joined: set[str] | None) -> Iterator[Gift]:
    """Yield what these settings give that can be taken back.

    `joined` has the memberships that were added by us, as USER:GROUP, if that is known.
    """
    for gift in _accounts(provision) if provision.users or provision.groups else ():
        if gift.kind != "membership" or joined is None or _memberships([gift]) <= joined:
            yield gift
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
    sshd, names = SshdConfig(tree), {gid: name for name, gid in gids.items()}
    for name, user in provision.users.items():
        if not user.should_exist or name not in uids:
            continue
        row = passwd.rows[name]
        for path in dict.fromkeys(
            [ssh_keys.path_in(row[5]), sshd.own_key_file(name, row[2], row[5])]
        ):
            for key in ssh_keys.written_in(path, tree, journal):
                yield Gift("SSH key", name, path, key)
        if hashed := (user.password_hash or "").lstrip("!*"):
            yield Gift("password", name, "/etc/shadow", outline.digest_of(hashed))
        if user.sudo:
            yield Gift("sudo", name, sudoers.path_of(name))
        # The system's own accounts, such as root, were only adjusted.
        if user.create and (user.system or uids[name] in defaults.id_range("UID", system=False)):
            yield Gift("user", name, "/etc/passwd")
        for each in (*(user.groups or ()), *user.extra_groups):
            group_name = names.get(each, "") if isinstance(each, int) else each
            yield Gift("membership", name, "/etc/group", group_name)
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
