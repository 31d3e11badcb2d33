"""Taking back the access that only safe mode gave, once the real settings have been applied."""

import posixpath
from collections.abc import Callable

from msgspec.structs import replace

from ebc_apply.accounts import checks, rehearsal, shadow_tools
from ebc_apply.accounts import commands as account_commands
from ebc_apply.accounts.databases import Database, Defaults, Ids
from ebc_apply.accounts.lookup import Accounts
from ebc_apply.files import expansion, phase
from ebc_apply.job import Action, Job
from ebc_apply.sections import ssh_keys
from ebc_apply.tree import content
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import File, Provision
from ebc_core.schema.settings import Settings
from ebc_core.sections.accounts import Group, User
from ebc_core.state.safe_mode import Grant, Record


def around(
    apply_files: Callable[[], list[Action]], settings: Settings, record: Record
) -> list[Action]:
    """Run the files phase and, only if that succeeds, take back what safe mode gave."""
    wanted = expansion.expand_logins(settings, import_keys=False)
    return [*_free_ids(wanted, record), *apply_files(), *_revoke(wanted, record)]


def _free_ids(wanted: Provision, record: Record) -> list[Action]:
    """Give another id to an account of safe mode's that has one which the settings ask for."""
    passwd, group = Database("passwd"), Database("group")
    ours = [name for name, grant in record.users.items() if grant.is_new]
    uids = _new_ids(ours, passwd, {n: user.uid for n, user in wanted.users.items()}, "UID")
    gids = _new_ids(ours, group, {n: each.gid for n, each in wanted.groups.items()}, "GID")
    users = {name: User(uid=uid) for name, uid in uids.items()}
    groups = {name: Group(gid=gid) for name, gid in gids.items()}
    try:
        return _change_accounts(Provision(users=users, groups=groups))
    except Failure as failure:
        raise Failure(
            f"the settings need the id of {', '.join(users | groups)}, which safe mode has made; "
            f"reboot, so that the id can be changed: {failure}"
        ) from None


def _new_ids(
    ours: list[str], database: Database, wanted: dict[str, int | None], kind: str
) -> dict[str, int]:
    ids, moved = Ids(database), {}
    present, claims = dict(ids.of), {n: name for name, n in wanted.items() if n is not None}
    for number, name in claims.items():
        ids.set(f"for {name}", number)
    for name in ours:
        is_in_the_way = claims.get(present.get(name, -1), name) != name
        if is_in_the_way and (free := ids.free(Defaults().id_range(kind, system=False))):
            ids.set(name, free)
            moved[name] = free
    return moved


def _revoke(wanted: Provision, record: Record) -> list[Action]:
    """`wanted` has the settings that were applied, with every account under `users`."""
    passwd = Database("passwd")
    grants = {name: grant for name, grant in record.users.items() if passwd.get(name)}
    restored = {name: _restored(name, grant, wanted) for name, grant in grants.items()}
    actions = _change_accounts(Provision(users=restored))
    tree, journal, users = Tree(), Journal(), {}
    for name, grant in grants.items():
        keys = ssh_keys.written_earlier(passwd.rows[name][5], tree, journal)
        if name not in wanted.users:  # The others have been left with only their own keys.
            keys = [key for key in keys if key not in grant.keys]
        users[name] = User(ssh_authorized_keys=keys)
    key_files = {ssh_keys.path_in(row[5]) for n, row in passwd.rows.items() if n in wanted.users}
    kept = {*wanted.files, *wanted.links, *key_files}
    files = {path: File(should_exist=False) for path in record.files if path not in kept}
    # Settings from safe mode's own origin that give no sudo take back the sudo that it gave.
    actions += phase.apply(_job(Provision(users=users, files=files)))
    unwanted = [n for n, grant in grants.items() if grant.is_new and n not in wanted.users]
    gone = {name: User(should_exist=False) for name in unwanted if _is_unused(name, passwd)}
    return actions + _change_accounts(Provision(users=gone))


def _restored(name: str, grant: Grant, wanted: Provision) -> User:
    """What puts an account back as it was, except where the settings or its owner have spoken."""
    given, row = wanted.users.get(name, User()), Database("passwd").rows[name]
    shadow, user = Database("shadow").rows.get(name), User()
    says_password = given.password_hash is not None or given.lock_password is not None
    if grant.password and shadow and shadow[1] == grant.password[1] and not says_password:
        user = replace(user, password_hash=grant.password[0])
    if grant.shell and row[6] == grant.shell[1] and given.shell is None:
        user = replace(user, shell=grant.shell[0])
    asked = {*given.extra_groups, *(g for g, each in wanted.groups.items() if name in each.members)}
    if given.groups is None and (unasked := set(grant.groups) - asked):
        joined = Database("group").with_member(name)
        user = replace(user, groups=[each for each in joined if each not in unasked])
    return user


def _is_unused(name: str, passwd: Database) -> bool:
    """Whoever mends the machine may be logged in to this account, or have left work in its home."""
    row, tree = passwd.rows[name], Tree()
    skeleton = tree.resolve(Defaults().text("SKEL", "/etc/skel"), follow=True)
    try:
        checks.check_idle(int(row[2]))
        if not _holds_nothing_new(tree.resolve(row[5]), skeleton, tree):
            raise Failure(f"{row[5]} holds files that it was not made with")
    except Failure as failure:
        log.warn(
            f"the account {name} stays, without the access that safe mode gave it: "
            f"{str(failure).partition(';')[0]}; to remove it, run: userdel --remove {name}"
        )
        return False
    return True


def _holds_nothing_new(path: str, model: str, tree: Tree) -> bool:
    item, original = tree.get(path), tree.get(model)
    if item is None:
        return True
    if item.kind == "directory":
        names = tree.names(path)
        return all(_holds_nothing_new(f"{path}/{x}", f"{model}/{x}", tree) for x in names)
    if posixpath.basename(path) == "authorized_keys" and not content.size(item.content):
        return True
    return bool(
        original and original.target == item.target and content.same(original.content, item.content)
    )


def _change_accounts(provision: Provision) -> list[Action]:
    accounts = Accounts(provision)
    commands = account_commands.plan(accounts)
    if commands and node.is_planning():
        rehearsal.run(_job(provision), commands, accounts)
    elif commands:
        shadow_tools.run(commands, accounts, Journal())
    return [Action(command.action, command.what) for command in commands]


def _job(provision: Provision) -> Job:
    return Job(Settings(provision=provision), state.ACCESS, dry_run=node.is_planning())
