"""For `plan`: what the account tools would leave behind, without running them.

The steps after them then see the new users, their ids, and homes filled from the skeleton.
"""

from ebc_apply.accounts import passwords, shadow_tools
from ebc_apply.accounts.databases import Database
from ebc_apply.accounts.lookup import Accounts, Command
from ebc_apply.job import Job
from ebc_apply.tree import history
from ebc_apply.tree.view import Change, Item, Tree

_Rows = dict[str, list[str]]


def run(job: Job, commands: list[Command], accounts: Accounts) -> None:
    ids = accounts.expected
    passwd, shadow = _users(accounts)
    for database, rows in (
        (accounts.group, _groups(accounts)),
        (accounts.passwd, passwd),
        (accounts.shadow, shadow),
    ):
        _foresee_database(database, rows)
    for step in (command.step for command in commands if command.step):
        if step.old_home:
            _note(job, _moved(step.old_home, step.new_home), step.name)
        elif step.new_home:
            uid, gid = ids.uids[step.name], ids.primary_gids.get(step.name, 0)
            _note(job, shadow_tools.filled_home(step.new_home, uid, gid), step.name)
        if step.old_ids:
            new_ids = ids.uids[step.name], ids.primary_gids[step.name]
            _note(job, _with_new_ids(passwd[step.name][5], step.old_ids, new_ids), step.name)
    accounts.forget()


def _note(job: Job, tree: Tree, user: str) -> None:
    keys = (("provision", "users", user),)
    history.note(job, [change._replace(keys=keys) for change in tree.changes()])


def _users(accounts: Accounts) -> tuple[_Rows, _Rows]:
    """The rows of /etc/passwd and of /etc/shadow."""
    ids, passwd, shadow = accounts.expected, {}, {}
    usual_shell = accounts.defaults.text("SHELL", "/bin/bash")  # As in useradd.
    for name, uid in ids.uids.items():
        old, user = accounts.passwd.rows.get(name), accounts.users.get(name)
        row = passwd[name] = old[:7] if old else [name, "x", "", "", "", "", usual_shell]
        row[2:4] = str(uid), str(ids.primary_gids.get(name, row[3]))
        if secret := accounts.shadow.rows.get(name):
            shadow[name] = secret[:9]
        if user:
            row[5:7] = accounts.home_and_gid(name)[0], user.shell or row[6]
            secret = shadow.setdefault(name, [name, passwords.NO_PASSWORD, *[""] * 7])
            secret[1] = accounts.password_fields.get(name, secret[1])
            secret[7] = str(user.expiry_day()) if user.expires else secret[7]
    return passwd, shadow


def _groups(accounts: Accounts) -> _Rows:
    ids = accounts.expected
    names = {gid: name for name, gid in ids.gids.items()}
    leaving = {name for name, user in accounts.users.items() if user.groups is not None}
    members: dict[str, list[str]] = {}
    for name in ids.gids:
        old, wanted = accounts.group.rows.get(name), accounts.groups.get(name)
        if wanted is None or wanted.should_exist:
            staying = [each for each in old[3].split(",") if each not in leaving] if old else []
            members[name] = [*staying, *(wanted.members if wanted else ())]
    for name, user in accounts.users.items():
        for group in (*(user.groups or ()), *user.extra_groups):
            members.get(names.get(group, "") if isinstance(group, int) else group, []).append(name)
    return {
        name: [
            name,
            "x",
            str(ids.gids[name]),
            ",".join(n for n in dict.fromkeys(who) if n in ids.uids),
        ]
        for name, who in members.items()
    }


def _foresee_database(database: Database, rows: _Rows) -> None:
    """The plan lists the accounts, and so leaves out these files."""
    text = "".join(f"{':'.join(row)}\n" for row in reversed(rows.values()))
    disk = Tree()
    old = disk.get(path := disk.resolve(database.path, follow=True))
    item = (old or Item("file", 0o644))._replace(content=(text.encode(errors="surrogateescape"),))
    history.foresee([Change("replace", path, old, item)])


def _moved(source: str, target: str) -> Tree:
    """A home moves with all that is in it. Without a target, it is removed."""
    tree = Tree()
    for inner, item in Tree().walk(source) if target else ():
        tree.put(target + inner, item)
    tree.put(source, None)
    return tree


def _with_new_ids(home: str, old: tuple[int, int], new: tuple[int, int]) -> Tree:
    """Return the home as usermod will leave it, with the new ids in place of the old ones."""
    tree = Tree()
    top = tree.get(home := tree.resolve(home, follow=True))
    for inner, item in Tree().walk(home) if top and top.uid in (old[0], new[0]) else ():
        uid = new[0] if item.uid == old[0] else item.uid
        gid = new[1] if item.gid == old[1] else item.gid
        tree.put(home + inner, item._replace(uid=uid, gid=gid))
    return tree
