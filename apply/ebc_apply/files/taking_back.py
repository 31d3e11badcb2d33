"""Taking back access that settings or safe mode gave. What was changed by hand since stays."""

from datetime import date, timedelta

from msgspec.structs import replace

from ebc_apply.accounts import commands as account_commands
from ebc_apply.accounts import passwords, rehearsal, shadow_tools
from ebc_apply.accounts.databases import Database
from ebc_apply.accounts.lookup import Accounts
from ebc_apply.files import live
from ebc_apply.job import Action, Job
from ebc_apply.planning.host_files import HostFiles
from ebc_apply.planning.planner import Planner
from ebc_apply.sections import ssh_keys
from ebc_apply.tree import commit, history, preflight
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_core.runtime import node, planning
from ebc_core.schema.provision import Provision, place
from ebc_core.sections.accounts import User
from ebc_core.sections.files import File
from ebc_core.state.given import Gift


def from_files(gifts: list[Gift], wanted: Provision, job: Job) -> list[Action]:
    """Remove these keys, sudo rules, files and appended texts."""
    tree, journal, keys = Tree(), Journal(), dict[str, set[str]]()
    planner, staying = Planner(tree, Accounts(Provision()), journal, {}), dict[str, list[str]]()
    for gift in gifts:
        if gift.kind == "SSH key":
            keys.setdefault(gift.path, set()).add(gift.item)
        elif gift.kind == "sudo":
            HostFiles(planner, job.origin).keep(place("users", gift.name, "sudo"), gift.path, None)
        elif gift.kind == "link":
            tree.put(tree.resolve(gift.path), None)
        elif gift.kind in ("file", "appended text"):
            # Other settings may have put lines there since, or count on a key that it holds.
            lines = ssh_keys.written_in(gift.path, tree, journal) + _keys_in(gift.path, wanted)
            if gift.kind == "file" and not lines:
                tree.put(tree.resolve(gift.path), None)
            else:
                planner.file(gift.path, File(contents="" if gift.kind == "file" else None))
                staying[gift.path] = lines
    for path in dict.fromkeys([*keys, *staying]):
        lines = staying.get(path) or ssh_keys.written_in(path, tree, journal)
        planner.lines(path, [line for line in lines if line not in keys.get(path, ())], File())
    preflight.check(changes := planner.finish().changes(), dry_run=job.dry_run)
    history.note(job, changes)
    if not job.dry_run:
        commit.commit(changes)
        journal.end()
        if node.is_live():
            live.activate([change.path for change in changes], ())
    return [Action(change.action, change.path) for change in changes]


def _keys_in(path: str, wanted: Provision) -> list[str]:
    """Return the keys that the settings give to the users whose keys are in this file."""
    rows = Database("passwd").rows
    owners = (n for n in wanted.users if n in rows and ssh_keys.path_in(rows[n][5]) == path)
    return [key.strip() for name in owners for key in wanted.users[name].ssh_authorized_keys]


def from_accounts(gifts: list[Gift], wanted: Provision, job: Job) -> list[Action]:
    """Undo what these gifts changed in the account databases, unless `wanted` gives it too."""
    passwd, shadow, group = map(Database, ("passwd", "shadow", "group"))
    users: dict[str, User] = {}
    for gift in (each for each in gifts if each.name in passwd.rows):
        name = gift.name
        given, user = wanted.users.get(name, User()), users.get(name, User())
        secret = shadow.rows.get(name)
        if gift.kind == "password" and _has_only_that(gift, secret, given):
            users[name] = replace(user, password_hash=gift.before)
        elif gift.kind == "shell" and passwd.rows[name][6] == gift.item and given.shell is None:
            users[name] = replace(user, shell=gift.before)
        elif gift.kind == "expiry" and secret and secret[7] == gift.item and not given.expires:
            users[name] = replace(user, expires=str(date(1970, 1, 1) + timedelta(int(gift.before))))
        elif gift.kind == "membership" and not _is_asked(gift, given, wanted):
            joined = group.with_member(name) if user.groups is None else user.groups
            users[name] = replace(user, groups=[each for each in joined if each != gift.item])
    return change_accounts(Provision(users=users), job)


def _has_only_that(password: Gift, row: list[str] | None, given: User) -> bool:
    """Tell whether the password is still the gift, and the settings do not give one."""
    if row is None or given.password_hash is not None:
        return False
    if password.before:  # Safe mode's gift is the whole field, which may be only a lock.
        return row[1] == password.item and given.lock_password is None
    return passwords.digest(row[1].lstrip("!*")) == password.item


def _is_asked(membership: Gift, given: User, wanted: Provision) -> bool:
    group = wanted.groups.get(membership.item)
    is_member = group is not None and membership.name in group.members
    return is_member or given.groups is not None or membership.item in given.extra_groups


def change_accounts(provision: Provision, job: Job) -> list[Action]:
    """Run the account tools alone, for changes that are not themselves a gift."""
    accounts = Accounts(provision)
    accounts.are_restored = True
    commands = account_commands.plan(accounts)
    if commands and planning.is_on():
        rehearsal.run(job, commands, accounts)
    elif commands and not job.dry_run:
        shadow_tools.run(commands, accounts, Journal())
    return [Action(command.action, command.what) for command in commands]


def undo_passwords() -> None:
    """Put back the passwords that the failed settings have changed."""
    accounts = Accounts(Provision())
    commands = list(passwords.undoing(accounts))
    # They are recorded as undone only afterwards, so that a kill leaves them to be undone again.
    earlier, accounts.once.passwords = accounts.once.passwords, {}
    if commands:
        shadow_tools.run(commands, accounts, Journal())
    accounts.once.passwords = earlier
    accounts.once.begin()
