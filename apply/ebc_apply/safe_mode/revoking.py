"""Taking back the access that only safe mode gave, once the real settings have been applied."""

import posixpath
from collections.abc import Callable

from msgspec.structs import replace

from ebc_apply.accounts import checks
from ebc_apply.accounts.databases import Database, Defaults, Ids
from ebc_apply.files import expansion, taking_back
from ebc_apply.job import Action, Job
from ebc_apply.sections import ssh_keys, sudoers
from ebc_apply.tree import content
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.runtime import log, planning
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision
from ebc_core.schema.settings import Settings
from ebc_core.sections.accounts import Group, User
from ebc_core.state.given import Gift


def around(
    apply_files: Callable[[], list[Action]], settings: Settings, gifts: list[Gift]
) -> list[Action]:
    """Run the files phase and, only if that succeeds, take back what safe mode gave."""
    wanted = expansion.expand_logins(settings, import_keys=False)
    return [*_free_ids(wanted, gifts), *apply_files(), *_revoke(wanted, gifts)]


def _free_ids(wanted: Provision, gifts: list[Gift]) -> list[Action]:
    """Give another id to an account of safe mode's that has one which the settings ask for."""
    passwd, group = Database("passwd"), Database("group")
    ours = _names(gifts, "user")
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


def _revoke(wanted: Provision, gifts: list[Gift]) -> list[Action]:
    """Take back each gift that `wanted` does not give too. It has every account under `users`."""
    passwd = Database("passwd")
    names = list(filter(passwd.get, _names(gifts, "sudo")))
    actions = taking_back.from_accounts(gifts, wanted, job := _job(Provision()))
    # The job has safe mode's origin, so a sudo rule that the settings have written stays.
    due = [Gift("sudo", name, sudoers.path_of(name)) for name in names]
    sshd = SshdConfig(Tree())
    for key in (each for each in gifts if each.kind == "SSH key"):
        # The files phase has left the users of the settings with only their own keys.
        if key.name not in wanted.users and (row := passwd.rows.get(key.name)):
            paths = {ssh_keys.path_in(row[5]), sshd.own_key_file(key.name, row[2], row[5])}
            due += filter(Gift.is_there, (replace(key, path=path) for path in sorted(paths)))
    kept = {*wanted.files, *wanted.links}
    files = (Gift("file", path, path) for path in _names(gifts, "file") if path not in kept)
    actions += taking_back.from_files([*due, *filter(Gift.is_there, files)], wanted, job)
    unwanted = [n for n in _names(gifts, "user") if n in names and n not in wanted.users]
    gone = {name: User(should_exist=False) for name in unwanted if _is_unused(name, passwd)}
    return actions + _change_accounts(Provision(users=gone))


def _names(gifts: list[Gift], kind: str) -> list[str]:
    return [gift.name for gift in gifts if gift.kind == kind]


def _is_unused(name: str, passwd: Database) -> bool:
    """Tell whether an account can go. Someone may be logged in to it, or have work in its home."""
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
    return taking_back.change_accounts(provision, _job(provision))


def _job(provision: Provision) -> Job:
    return Job(Settings(provision=provision), state.ACCESS, dry_run=planning.is_on())
