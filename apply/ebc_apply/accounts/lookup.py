"""Groups and users: who exists on the node, and who will once the settings are applied."""

from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import msgspec

from ebc_apply.accounts import checks, logins
from ebc_apply.accounts.databases import Database, Defaults
from ebc_apply.tree.once import Once
from ebc_apply.tree.view import Key, Tree
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.schema.provision import Provision
from ebc_core.sections.accounts import Account, User
from ebc_core.settings import platform
from ebc_core.state import given

_NOT_YET = 2**32 - 2  # Stands for the id of an account that is still to be made.


class Step(msgspec.Struct, frozen=True):
    """What the next run must know if this command is killed. Homes are resolved paths."""

    tool: str
    name: str
    old_home: str = ""  # To be moved or removed.
    new_home: str = ""  # To be made.
    old_ids: tuple[int, int] | None = None  # The uid and gid, if either changes.
    own_group: bool = False


class Command(NamedTuple):
    action: str
    what: str
    tool: str
    arguments: list[str]
    stdin: str = ""
    step: Step | None = None


class ExpectedIds(NamedTuple):
    """Every account that will exist once the commands have run, with its ids."""

    uids: dict[str, int]
    gids: dict[str, int]
    primary_gids: dict[str, int]


class Accounts:
    def __init__(self, provision: Provision, tree: Tree | None = None) -> None:
        """`tree` is what the account tools will find, if that is not what the disk has now."""
        self.users, self.groups = provision.users, provision.groups
        default = provision.default_user
        self._default_name = logins.default_name(default) if default and default.enabled else None
        names = list(self.users)
        # The default user and the platform's, who come after those that the settings list.
        self.implied = (
            names[names.index(self._default_name) :] if self._default_name in names else []
        )
        self.once = Once()
        self.forget(tree)
        self.repairs: list[Command] = []  # They come before all other commands.
        self.expected = ExpectedIds({}, {}, {})  # Set when the commands are planned.
        self.password_fields: dict[str, str] = {}  # Likewise, for /etc/shadow.
        self.are_restored = False  # Then `provision` is no settings, but undoes what some gave.
        self.half_made: Step | None = None
        if (self.users or self.groups) and (
            step := state.read_struct(state.UNFINISHED_ACCOUNT, Step)
        ):
            self._resume(step)

    def forget(self, tree: Tree | None = None) -> None:
        """Read the databases again."""
        names = ("passwd", "group", "shadow", "gshadow")
        self.passwd, self.group, self.shadow, self.gshadow = (Database(n, tree) for n in names)
        self.tree, self.defaults = tree or Tree(), Defaults(tree)

    @cached_property
    def before_the_upgrade(self) -> dict[str, User]:
        """The users in the settings that release 0.2.0 applied last. It recorded no passwords."""
        with suppress(Failure), log.errors_only():
            if table := given.applied_before_the_upgrade():
                old = parse(table)
                return logins.expand(old.provision, platform.read(old.platform)).users
        return {}

    def _resume(self, step: Step) -> None:
        """An account that is in only some of the databases is removed, and then made again."""
        name, is_user = step.name, step.tool != "groupadd"
        what = f"{'user' if is_user else 'group'} {name}"
        databases = [self.passwd, self.shadow] if is_user else []
        databases += [self.group, self.gshadow] if step.own_group or not is_user else []
        has_it = [name in each.rows for each in databases if Tree().get(each.path)]
        is_locked = any(lock.endswith("/passwd.lock") for lock in checks.stale_locks())
        is_torn = step.tool.endswith("add") and any(has_it) and (is_locked or not all(has_it))
        wanted = (self.users if is_user else self.groups).get(name)
        if not (is_torn and has_it[0] and wanted and wanted.should_exist):
            if is_user and (name in self.passwd.rows or step.tool == "userdel"):
                self.repairs.append(Command("finish", what, step.tool, [], step=step))
            self.half_made = step if name not in self.passwd.rows else None
            return
        self.half_made = step
        for tool, database in (("userdel", self.passwd), ("groupdel", self.group)):
            if database in databases:
                self.repairs.append(Command("remove", f"half-made {what}", tool, [name]))
        for database in databases:
            database.rows.pop(name, None)

    def keys_of(self, name: str, *fields: str) -> list[Key]:
        """The settings that can give a user these fields, in `users` or by way of the platform."""
        keys: list[Key] = [("provision", "users", name, field) for field in fields]
        is_default = name == self._default_name
        if is_default:
            keys += [("provision", "default-user", field) for field in ("enabled", *fields)]
        if self._default_name:
            keys.append(("platform", "users", name))
        if is_default and "ssh-authorized-keys" in fields:
            keys.append(("platform", "ssh-keys"))
        if name == "root" and "ssh-authorized-keys" in fields:
            keys.append(("provision", "ssh", "root-keys"))
        return keys

    def uid(self, user: str | int, where: str) -> int:
        return _id("user", user, self.users.get(str(user)), self.passwd, where)

    def gid(self, group: str | int, where: str) -> int:
        declared: Account | None = self.groups.get(str(group))
        namesake = self.users.get(str(group))
        is_new = namesake and not self.passwd.get(str(group))
        if namesake and is_new and namesake.primary_group is None and not namesake.no_user_group:
            declared = declared or (namesake if namesake.should_exist else None)
        elif self.group_goes_with_user(str(group)):
            declared = declared or namesake
        return _id("group", group, declared, self.group, where)

    def group_goes_with_user(self, name: str) -> bool:
        """Whether userdel will remove the user's own group, as it does if nobody else uses it."""
        user, row, group = self.users.get(name), self.passwd.get(name), self.group.get(name)
        if not user or user.should_exist or not row or not group:
            return False
        others = (each for each in self.passwd.rows.values() if each is not row)
        return (
            self.defaults.text("USERGROUPS_ENAB", "no") == "yes"
            and (row[3] == group[2] and group[3] in ("", name))
            and all(each[3] != row[3] for each in others)
        )

    def home_and_gid(self, name: str) -> tuple[str, int]:
        row = self.passwd.get(name)
        usual = f"{self.defaults.text('HOME', '/home')}/{name}"
        home = self.users[name].home_dir or (row[5] if row else usual)
        return home, int(row[3]) if row and row[3].isdecimal() else _NOT_YET

    def homes(self) -> dict[str, str]:
        """The home that each user will have. Those who have it already come first."""
        wanted = {n: self.home_and_gid(n)[0] for n, user in self.users.items() if user.should_exist}
        staying = {
            name: row[5]
            for name, row in reversed(self.passwd.rows.items())
            if name not in self.users or wanted.get(name) == row[5]
        }
        return staying | wanted

    def names_by_uid(self) -> dict[int, list[str]]:
        """The users who stay, by the uid that their files have now."""
        names: dict[int, list[str]] = {}
        for name, uid in self.passwd.ids().items():
            if name not in self.users or self.users[name].should_exist:
                names.setdefault(uid, []).append(name)
        return names


def _id(kind: str, who: str | int, declared: Account | None, known: Database, where: str) -> int:
    if isinstance(who, int) or who == "root":
        return 0 if who == "root" else int(who)
    row = known.get(who)
    if declared.should_exist if declared else row:
        return int(row[2]) if row else _NOT_YET
    raise Failure(
        f"{where}: there is no {kind} {who}; declare it under provision.{kind}s, "
        "or give a file `defer = true` if a package brings its owner"
    )
