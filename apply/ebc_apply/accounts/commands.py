"""The commands that make the accounts match the settings, and what they would refuse.

Each command is played through on a model of the ids, so that a later one sees the earlier ones.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ebc_apply.accounts import checks, passwords
from ebc_apply.accounts.databases import Database, Ids
from ebc_apply.accounts.homes import Homes
from ebc_apply.accounts.lookup import Accounts, Command, ExpectedIds, Step
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import log, node, planning, tools
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import place
from ebc_core.sections.accounts import Group, User

_LONGEST_NAME = 32
_LONGEST_FIELD = 8000  # The tools' line buffers hold little more.


def plan(accounts: Accounts) -> list[Command]:
    """Return the commands that make the accounts match the settings."""
    if not (accounts.users or accounts.groups):
        return []
    model = _Commands(accounts)
    commands = list(model.all())
    for command in commands:
        if not _has_tool(command.tool):
            raise Failure(f"{command.what} needs {command.tool}; add it to the image")
    if commands:
        checks.check_databases(any(not c.tool.startswith("group") for c in commands))
    accounts.expected = model.expected_ids()
    return commands


def _has_tool(name: str) -> bool:
    """A plan looks in the image, unless that is only a few files and has no programs at all."""
    if not planning.is_on():
        return tools.find(name) is not None
    folders = ("/usr/sbin", "/usr/bin", "/sbin", "/bin")
    return not state.exists("/bin/sh") or any(state.exists(f"{each}/{name}") for each in folders)


@contextmanager
def _errors_about(table: str, name: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Failure(f"{place(table, name)}: {failure}") from None


class _Commands:
    def __init__(self, accounts: Accounts) -> None:
        self._accounts, self._passwd, self._group = accounts, accounts.passwd, accounts.group
        self._uids, self._gids = Ids(self._passwd), Ids(self._group)
        self._primary = self._passwd.ids(3)
        self._homes = Homes(self._passwd)
        self._fixed = {
            "uid": {user.uid for user in accounts.users.values()},
            "gid": {group.gid for group in accounts.groups.values()},
        }
        self._first_free_uid = self._uids.free(accounts.defaults.id_range("UID", system=False))
        self._memberships: dict[str, set[str]] = {}
        for group, row in self._group.rows.items():
            for member in row[3].split(","):
                self._memberships.setdefault(member, set()).add(group)
        self._joins = {name: list(user.extra_groups) for name, user in accounts.users.items()}
        for name, wanted in accounts.groups.items():
            for member in wanted.members if wanted.should_exist else ():
                self._joins.setdefault(member, []).append(name)
        self._entries = Counter(
            (each.path, row[0]) for each in (self._passwd, self._group) for row in each.lines
        )

    def all(self) -> Iterator[Command]:
        """Yield all commands in order. A group is removed last, once its users have gone."""
        yield from self._accounts.repairs
        groups = self._accounts.groups.items()
        for name, group in groups:
            if group.should_exist:
                with _errors_about("groups", name):
                    yield from self._for_group(name, group)
        yield from self._for_users()
        for name, group in groups:
            if not group.should_exist:
                yield from self._group_removal(name)

    def expected_ids(self) -> ExpectedIds:
        return ExpectedIds(self._uids.of, self._gids.of, self._primary)

    def _for_users(self) -> Iterator[Command]:
        joining_later = []  # They have a group that only comes with a later user.
        for name, user in sorted(self._accounts.users.items(), key=self._rank):
            for each in (user.primary_group, *(user.groups or ())) if user.should_exist else ():
                if each is not None:
                    self._accounts.gid(each, place("users", name))
            with _errors_about("users", name):
                if not user.should_exist:
                    yield from self._user_removal(name)
                elif all(map(self._has_group, [*(user.groups or ()), *self._joins[name]])):
                    yield from self._for_user(name, user, self._joining(name, user))
                else:
                    joining_later.append((name, user))
                    yield from self._for_user(name, user, [])
        for name, user in (*joining_later, *self._other_members()):
            with _errors_about("users", name):
                options = self._joining(name, user)
            if options:
                yield Command("set", f"groups of user {name}", "usermod", [*options, name])

    def _rank(self, entry: tuple[str, User]) -> tuple[bool, bool]:
        """Put removals first, and users in another's own group last. The rest keep their order."""
        user = entry[1]
        return user.should_exist, self._comes_with_user(user.primary_group)

    def _other_members(self) -> Iterator[tuple[str, User]]:
        """The users whom the settings name only as members of a group."""
        for name, groups in self._joins.items():
            if name in self._accounts.users:
                continue
            if self._passwd.get(name):
                yield name, User()
            else:
                log.warn(f"{place('groups', groups[0], 'members')}: there is no user {name} to add")

    def _comes_with_user(self, group: str | int | None) -> bool:
        """Whether this is a user's own group, which useradd has yet to make."""
        name, accounts = str(group), self._accounts
        return name in accounts.users and name not in accounts.groups and not self._group.get(name)

    def _has_group(self, group: str | int) -> bool:
        if isinstance(group, int):
            return self._gids.holder(group) is not None
        return group in self._gids.of or self._group.elsewhere(group) is not None

    def _group_name(self, group: str | int) -> str:
        if not self._has_group(group):
            raise Failure(f"there is no group {group}; declare it under provision.groups")
        return str(self._gids.holder(group) if isinstance(group, int) else group)

    def _joining(self, name: str, user: User) -> list[str]:
        now = self._memberships.get(name, set()) if self._passwd.get(name) else set()
        kept = sorted(now) if user.groups is None else map(self._group_name, user.groups)
        names = list(dict.fromkeys([*kept, *map(self._group_name, self._joins[name])]))
        self._accounts.once.joined |= {f"{name}:{each}" for each in names if each not in now}
        return [] if set(names) == now else [f"--groups={','.join(names)}"]

    def _claim(self, kind: str, name: str, wanted: int | None, system: bool) -> int:
        """Give the account its uid or gid in the model."""
        ids = self._uids if kind == "uid" else self._gids
        if len(name) > _LONGEST_NAME:
            raise Failure(f"the name has over {_LONGEST_NAME} characters; shorten it")
        if wanted is None:
            wanted = ids.free(self._accounts.defaults.id_range(kind.upper(), system))
            if wanted is None:
                raise Failure(f"no {kind} is free in the range of /etc/login.defs; set {kind}")
        elif (holder := ids.holder(wanted)) not in (None, name):
            raise Failure(f"the {kind} is taken by {holder}; choose another {kind}")
        ids.set(name, wanted)
        return wanted

    def _sparing_fixed(self, kind: str, system: bool, start: int | None = None) -> int | None:
        """Return the id to ask for, if the tools would hand out one that a later account needs.

        With `start`, it is the first free id from there on, whatever higher ones are in use.
        """
        ids, fixed = self._uids if kind == "uid" else self._gids, self._fixed[kind]
        allowed = self._accounts.defaults.id_range(kind.upper(), system)
        if (usual := ids.free(allowed)) is None or (usual not in fixed and start is None):
            return None
        rest = allowed[allowed.index(usual if start is None else start) :]
        found = next((n for n in rest if n not in fixed and not ids.holder(n)), None)
        return None if found == usual else found

    def _check_entry(self, database: Database, name: str) -> None:
        if database.elsewhere(name):
            raise Failure(f"it is not in {database.path}, so the account tools cannot change it")
        if self._entries[database.path, name] > 1:
            raise Failure(f"it is in {database.path} twice; remove one of the lines")

    def _for_group(self, name: str, group: Group) -> Iterator[Command]:
        row, what = self._group.get(name), f"group {name}"
        wanted = group.gid
        if row is None and wanted is None:
            wanted = self._sparing_fixed("gid", group.system)
        gid = [] if wanted is None else ["--gid", str(wanted)]
        if row is None:
            self._claim("gid", name, wanted, group.system)
            arguments = [*gid, *["--system"] * group.system, name]
            yield Command("create", what, "groupadd", arguments, step=Step("groupadd", name))
        elif gid and gid[1] != row[2]:
            self._check_entry(self._group, name)
            new = self._claim("gid", name, group.gid, group.system)
            self._primary |= {
                user: new for user, old in self._primary.items() if old == int(row[2])
            }
            yield Command("adjust", what, "groupmod", [*gid, name])
        yield from self._group_password(name, group, self._accounts.gshadow.rows.get(name))

    def _group_removal(self, name: str) -> Iterator[Command]:
        if not (row := self._group.get(name)):
            return
        gid = int(row[2])
        with _errors_about("groups", name):
            self._check_entry(self._group, name)
            if user := next((u for u, g in self._primary.items() if g == gid), None):
                raise Failure(
                    f"it is the primary group of {user}; "
                    "remove that user, or give it another primary-group"
                )
        yield Command("remove", f"group {name}", "groupdel", [name])

    def _user_removal(self, name: str) -> Iterator[Command]:
        if not (row := self._passwd.get(name)):
            return
        self._check_entry(self._passwd, name)
        checks.check_idle(uid := int(row[2]))
        home, disk = self._homes.to_remove(name, row[5]), Tree()
        # With --remove, userdel fails on a mailbox that is not the user's.
        spool = self._accounts.defaults.text("MAIL_DIR", "/var/mail")
        mailbox = disk.get(disk.resolve(f"{spool}/{name}"))
        is_missing = not disk.get(disk.resolve(row[5])) if not home and row[5] else False
        is_plain = (home or is_missing) and (mailbox is None or mailbox.uid == uid)
        arguments = ["--remove", name] if is_plain else [name]
        yield Command(
            "remove", f"user {name}", "userdel", arguments, step=Step("userdel", name, home)
        )
        self._uids.set(name, None)
        gid = self._primary.pop(name, None)
        if self._accounts.group_goes_with_user(name):
            self._gids.set(name, None)
            if (group := self._accounts.groups.get(name)) and group.should_exist:
                self._gids.set(name, gid)
                yield Command("create", f"group {name}", "groupadd", ["--gid", str(gid), name])
                yield from self._group_password(name, group, None)

    def _for_user(self, name: str, user: User, joining: list[str]) -> Iterator[Command]:
        for field in (user.gecos, user.shell, user.home_dir, user.password_hash):
            _check_field(field or "")
        if row := self._passwd.get(name):
            yield from self._adjustment(name, user, row, joining)
        else:
            yield self._creation(name, user, joining)
        shadow = self._accounts.shadow.rows.get(name) if row else None
        for command in passwords.commands(name, user, shadow, self._accounts):
            self._check_entry(self._passwd, name)
            yield command

    def _creation(self, name: str, user: User, joining: list[str]) -> Command:
        defaults, primary = self._accounts.defaults, user.primary_group
        start = self._first_free_uid if name in self._accounts.implied and not user.system else None
        uid = self._sparing_fixed("uid", user.system, start) if user.uid is None else user.uid
        options = _options(uid, user, None) + (["-d", user.home_dir] if user.home_dir else [])
        uid = self._claim("uid", name, uid, user.system)
        if primary is None and self._has_group(name) and not user.no_user_group:
            primary = name  # useradd would refuse to make a second group of that name.
        own_group = primary is None and not user.no_user_group
        if primary is not None:
            self._primary[name] = self._gids.of.get(self._group_name(primary), -1)
            options.append(f"--gid={primary}")
        elif own_group:
            fits = uid in defaults.id_range("GID", user.system) and not self._gids.holder(uid)
            self._primary[name] = self._claim("gid", name, uid if fits else None, user.system)
        elif (default := defaults.text("GROUP", "100")).isdecimal():
            self._primary[name] = int(default)
        given = self._accounts.home_and_gid(name)[0]
        home = "" if user.no_create_home else self._homes.to_make(name, given)
        disk, unfinished = Tree(), self._accounts.half_made
        has_home = not user.no_create_home and (home or disk.get(disk.resolve(given)))
        flags = {
            "--create-home": has_home,
            "--no-create-home": not has_home,
            "--no-user-group": user.no_user_group,
            "--user-group": own_group,
            "--no-log-init": user.no_log_init,
            "--system": user.system,
        }
        if user.groups is not None and not joining and defaults.text("GROUPS", ""):
            joining = ["--groups="]  # Since shadow 4.14, useradd would give it the image's groups.
        options += [*joining, *(flag for flag, is_set in flags.items() if is_set)]
        if user.selinux_user and node.is_live() and state.exists("/sys/fs/selinux/enforce"):
            options.append(f"--selinux-user={user.selinux_user}")
        elif user.selinux_user:  # useradd would refuse to make the user.
            log.warn(f"{place('users', name, 'selinux-user')} is ignored: SELinux is not running")
        if unfinished and unfinished.name == name and unfinished.new_home == given:
            home = given  # Older releases of useradd begin with the home.
        step = Step("useradd", name, new_home=home, own_group=own_group)
        arguments = [*options, "--password", passwords.NO_PASSWORD, name]
        return Command("create", f"user {name}", "useradd", arguments, step=step)

    def _adjustment(
        self, name: str, user: User, row: list[str], joining: list[str]
    ) -> Iterator[Command]:
        options, old_home, new_home = _options(user.uid, user, row), "", ""
        old_ids = ids = (int(row[2]), self._primary.get(name, -1))
        if user.uid not in (None, ids[0]):
            checks.check_idle(ids[0])
            ids = (self._claim("uid", name, user.uid, user.system), ids[1])
        if user.home_dir and row[5] != user.home_dir:
            checks.check_idle(old_ids[0])
            old_home, new_home = self._homes.to_move(name, row[5], user.home_dir)
            options += ["-d", user.home_dir, *(["--move-home"] if old_home else [])]
        if user.primary_group is not None:
            gid = self._gids.of.get(group := self._group_name(user.primary_group))
            gid = self._accounts.gid(group, "") if gid is None else gid
            if gid != self._primary.get(name, int(row[3]) if row[3].isdecimal() else -1):
                options.append(f"--gid={user.primary_group}")
                self._primary[name], ids = gid, (ids[0], gid)
        if options:
            self._check_entry(self._passwd, name)
        if ids != old_ids:
            self._homes.check_new_owner(name)
        if options or joining:
            new_home = "" if user.no_create_home and not old_home else new_home
            step = Step("usermod", name, old_home, new_home, old_ids if ids != old_ids else None)
            yield Command(
                "adjust", f"user {name}", "usermod", [*options, *joining, name], step=step
            )

    def _group_password(self, name: str, group: Group, row: list[str] | None) -> Iterator[Command]:
        hashed = group.password_hash or passwords.NO_PASSWORD
        if group.password_hash is not None and (row is None or row[1] != hashed):
            _check_field(hashed)
            self._check_entry(self._group, name)
            what = f"password of group {name}"
            yield Command("set", what, "chgpasswd", ["--encrypted"], f"{name}:{hashed}\n")


def _options(uid: int | None, user: User, row: list[str] | None) -> list[str]:
    fields = (("uid", uid, 2), ("comment", user.gecos, 4), ("shell", user.shell, 6))
    return [
        f"--{flag}={value}"
        for flag, value, column in fields
        if value is not None and (row is None or row[column] != str(value))
    ]


def _check_field(text: str) -> None:
    if "\x7f" in text or len(text.encode()) > _LONGEST_FIELD:
        raise Failure(f"a value has a control character or over {_LONGEST_FIELD} bytes")
