"""Groups and users: who exists on the node, and the commands that make the rest."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ebc_apply.tree import Tree
from ebc_core.runtime import node, tools
from ebc_core.runtime.errors import Failure
from ebc_core.settings.schema.provision import Account, Group, Provision, User, place

_NOT_YET = 2**32 - 2  # Stands for the id of an account that is still to be made.
_NO_PASSWORD = "*"  # Not useradd's "!", which sshd takes for a locked account.


class Command(NamedTuple):
    action: str
    what: str
    tool: str
    arguments: list[str]
    stdin: str = ""


class _Database:
    """/etc/passwd or /etc/group, as lists of fields."""

    def __init__(self, name: str) -> None:
        self._name = name

    @cached_property
    def rows(self) -> dict[str, list[str]]:
        lines = (Tree().read(f"/etc/{self._name}") or "").split("\n")
        return {row[0]: row + [""] * 7 for row in (line.split(":") for line in reversed(lines))}

    def get(self, name: str) -> list[str] | None:
        if (row := self.rows.get(name)) and row[2].isdigit():
            return row
        if not node.is_live():
            return None
        import grp
        import pwd

        try:  # An image may keep its own accounts elsewhere, as Flatcar does under /usr.
            return list(map(str, (pwd.getpwnam if self._name == "passwd" else grp.getgrnam)(name)))
        except KeyError:
            return None


class Accounts:
    def __init__(self, provision: Provision) -> None:
        self._users, self._groups = provision.users, provision.groups
        self._forget()

    def _forget(self) -> None:
        names = ("passwd", "group", "shadow", "gshadow")
        self._passwd, self._group, self._shadow, self._gshadow = map(_Database, names)

    def uid(self, user: str | int, where: str) -> int:
        return _id("user", user, self._users.get(str(user)), self._passwd, where)

    def gid(self, group: str | int, where: str) -> int:
        declared: Account | None = self._groups.get(str(group))
        namesake = self._users.get(str(group))
        is_new = namesake and not self._passwd.get(str(group))
        if namesake and is_new and namesake.primary_group is None and not namesake.no_user_group:
            declared = declared or namesake
        return _id("group", group, declared, self._group, where)

    def home_and_gid(self, name: str) -> tuple[str, int]:
        row = self._passwd.get(name)
        home = self._users[name].home_dir or (row[5] if row else f"/home/{name}")
        return home, int(row[3]) if row and row[3].isdigit() else _NOT_YET

    def commands(self) -> list[Command]:
        """Only for what differs. A group goes last, once its users have gone."""
        groups = sorted(self._groups.items())
        # Fixed ids first, so that the tools do not hand one of them to another account.
        wanted = sorted(
            ((n, g) for n, g in groups if g.should_exist), key=lambda e: e[1].gid is None
        )
        users = sorted(
            self._users.items(),
            key=lambda e: (
                e[1].should_exist,
                self._comes_with_user(e[1].primary_group),
                e[1].uid is None,
            ),
        )
        found = [command for each in wanted for command in self._for_group(*each)]
        found += [command for each in users for command in self._for_user(*each)]
        found += [
            Command("set", f"groups of user {name}", "usermod", [_groups_option(user), name])
            for name, user in users
            if user.should_exist and self._joins_late(user)
        ]
        found += [
            Command("remove", f"group {name}", "groupdel", [name])
            for name, group in groups
            if not group.should_exist and self._group.get(name)
        ]
        for command in found:
            if tools.find(command.tool) is None:
                raise Failure(f"{command.what} needs {command.tool}; add it to the image")
        return found

    def run(self, commands: list[Command]) -> None:
        # --root is a chroot, so links in the tree cannot lead out of it as with --prefix.
        root = [] if node.is_live() else ["--root", node.root()]
        if Tree().read("/etc/passwd") is None:  # The tools would only say "try again later".
            raise Failure(
                f"{commands[0].what} needs {node.path('/etc/passwd')}; "
                "give the root of an image, or use --dry-run"
            )
        for command in commands:
            self._forget()
            if command.tool == "groupdel" and not self._group.get(command.arguments[-1]):
                continue  # It went with its user.
            try:
                tools.run(command.tool, *root, *command.arguments, stdin=command.stdin)
            except Failure as failure:
                raise Failure(f"cannot {command.action} {command.what}: {failure}") from None
        self._forget()

    def _comes_with_user(self, group: str | int | None) -> bool:
        """Whether this is a user's own group, which useradd has yet to make."""
        name = str(group)
        return name in self._users and name not in self._groups and not self._group.get(name)

    def _joins_late(self, user: User) -> bool:
        return any(map(self._comes_with_user, user.groups or ()))

    def _for_group(self, name: str, group: Group) -> Iterator[Command]:
        row, what = self._group.get(name), f"group {name}"
        gid = [] if group.gid is None else ["--gid", str(group.gid)]
        if row is None:
            yield Command("create", what, "groupadd", [*gid, *["--system"] * group.system, name])
        elif gid and gid[1] != row[2]:
            yield Command("adjust", what, "groupmod", [*gid, name])
        yield from _password(what, "chgpasswd", name, group, self._gshadow)

    def _for_user(self, name: str, user: User) -> Iterator[Command]:
        row, what = self._passwd.get(name), f"user {name}"
        if not user.should_exist:
            if row:
                yield Command("remove", what, "userdel", ["--remove", name])
            return
        options = self._differences(name, user, row)
        if row is None:
            has_gid = any(option.startswith("--gid=") for option in options)
            flags = {
                "--create-home": not user.no_create_home,
                "--no-create-home": user.no_create_home,
                "--no-user-group": user.no_user_group,
                "--user-group": not user.no_user_group and not has_gid,
                "--no-log-init": user.no_log_init,
                "--system": user.system,
            }
            options += [flag for flag, is_set in flags.items() if is_set]
            yield Command("create", what, "useradd", [*options, "--password", _NO_PASSWORD, name])
        elif options:
            yield Command("adjust", what, "usermod", [*options, name])
        yield from _password(what, "chpasswd", name, user, self._shadow)

    def _differences(self, name: str, user: User, row: list[str] | None) -> list[str]:
        where, primary = place("users", name), user.primary_group
        has_namesake = name in self._groups or self._group.get(name)
        if row is None and primary is None and has_namesake and not user.no_user_group:
            primary = name  # useradd would refuse to make a second group of that name.
        options = []
        fields = (("uid", user.uid, 2), ("comment", user.gecos, 4), ("shell", user.shell, 6))
        for flag, value, column in fields:
            if value is not None and (row is None or row[column] != str(value)):
                options.append(f"--{flag}={value}")
        if user.home_dir and (row is None or row[5] != user.home_dir):
            options += ["-d", user.home_dir, *(["--move-home"] if row else [])]
        if primary is not None and str(self.gid(primary, where)) != (row and row[3]):
            options.append(f"--gid={primary}")
        if user.groups is not None:
            for group in user.groups:
                self.gid(group, where)
            member_of = {g for g, each in self._group.rows.items() if name in each[3].split(",")}
            if set(user.groups) != member_of and not self._joins_late(user):
                options.append(_groups_option(user))
        return options


def _groups_option(user: User) -> str:
    return f"--groups={','.join(map(str, user.groups or ()))}"


def _id(kind: str, who: str | int, declared: Account | None, known: _Database, where: str) -> int:
    if isinstance(who, int) or who == "root":
        return 0 if who == "root" else int(who)
    row = known.get(who)
    if declared.should_exist if declared else row:
        return int(row[2]) if row else _NOT_YET
    raise Failure(f"{where}: there is no {kind} {who}; declare it under provision.{kind}s")


def _password(
    what: str, tool: str, name: str, account: Account, hashes: _Database
) -> Iterator[Command]:
    if account.password_hash is not None:
        hashed = account.password_hash or _NO_PASSWORD
        if hashes.rows.get(name, ["", ""])[1] != hashed:
            yield Command("set", f"password of {what}", tool, ["--encrypted"], f"{name}:{hashed}\n")
