"""Turning the default user, the platform's users and root's keys into plain users and groups."""

import re
from typing import TypeVar

from msgspec.structs import replace

from ebc_apply.accounts.databases import Database, Defaults
from ebc_apply.tree import distribution
from ebc_apply.tree.view import Tree
from ebc_core.logins.hashes import is_usable
from ebc_core.logins.keys import parse
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.runtime import log
from ebc_core.schema.provision import Provision, place
from ebc_core.sections.accounts import DefaultUser, Group, User
from ebc_core.sections.ssh import Ssh
from ebc_core.settings.platform import Facts

_Provision = TypeVar("_Provision", bound=Provision)

# Any other distribution's usual user is named after its id, as debian, ubuntu and fedora are.
_USUAL_NAMES = {
    "": "cloud-user",
    "amzn": "ec2-user",
    "centos": "cloud-user",
    "flatcar": "core",
    "ol": "cloud-user",
    "opensuse-leap": "opensuse",
    "opensuse-tumbleweed": "opensuse",
    "rhel": "cloud-user",
}
# The further groups of a distribution's usual user, which mostly give it the logs and devices.
_USUAL_GROUPS = {
    "debian": "adm audio cdrom dialout dip floppy netdev plugdev video",
    "ubuntu": "adm cdrom dip lxd",
}
_RED_HAT_GROUPS = "adm systemd-journal"
_PORTABLE_NAME = r"(?a)(?!\d+$)\w[\w.-]{0,31}"  # What every distribution's useradd takes.
_LISTS_THAT_ADD = ("ssh_authorized_keys", "ssh_import_ids", "extra_groups")


def expand(provision: _Provision, facts: Facts) -> _Provision:
    """The settings with every account under `users` and `groups`."""
    default, logins = provision.default_user or DefaultUser(), _Logins(provision)
    keys = [*default.ssh_authorized_keys, *facts.ssh_keys]
    root_keys = provision.ssh and provision.ssh.root_keys
    named = dict(facts.users)
    roots_own = named.pop("root", []) if root_keys == "allow" else []
    name = None
    if default.enabled:
        admin = facts.admin
        if admin and admin in named and logins.reason_to_skip(admin):
            keys, admin = [*keys, *named[admin]], None  # The owner has no other login.
        name = default.name or admin or default_name(default)
        is_admin = name == admin
        logins.add_default(name, default, [*keys, *(named.pop(name) if is_admin else ())], is_admin)
        logins.add_named(named, default)
        provision = provision.replace(default_user=replace(default, name=name))
        if facts.keep_password:
            facts = _with_present_password(facts, admin or name)
        if facts.password_hash:
            logins.give_password(admin or name, facts)
            provision = _with_password_login(provision) if facts.password_login else provision
    if root_keys and name != "root":
        refused = [_refusing(key, name) for key in keys]
        logins.add_to_root([*keys, *roots_own] if root_keys == "allow" else refused)
    users = logins.without_missing()
    return provision.replace(users=users, groups=provision.groups | logins.missing_groups(users))


def default_name(default: DefaultUser) -> str:
    distribution_id = distribution.identify(Tree()).id
    return default.name or default.usual_name or _USUAL_NAMES.get(distribution_id, distribution_id)


def _with_present_password(facts: Facts, name: str) -> Facts:
    """Return facts that leave the account's password, and logins by it, as they are."""
    row = Database("shadow").rows.get(name)
    if not (row and is_usable(row[1])):
        return facts
    return facts._replace(password_hash=row[1], password_login=SshdConfig(Tree()).takes_passwords())


def _with_password_login(provision: _Provision) -> _Provision:
    """Have sshd accept passwords, unless the settings say that it must not."""
    ssh = provision.ssh or Ssh()
    return provision.replace(ssh=replace(ssh, password_login=ssh.password_login is not False))


class _Logins:
    def __init__(self, provision: Provision) -> None:
        self._users, self._groups = dict(provision.users), provision.groups
        self._passwd, self._group, self._defaults = (
            Database("passwd"),
            Database("group"),
            Defaults(),
        )

    def add_default(self, name: str, default: DefaultUser, keys: list[str], is_admin: bool) -> None:
        """Add the default user. `is_admin` says that the platform has chosen its name."""
        user = User(**{field: getattr(default, field) for field in User.__struct_fields__})
        if is_admin and self._is_system(self._group.get(name), "GID"):
            user = replace(user, no_user_group=True)
        self._add_administrator(name, replace(user, ssh_authorized_keys=keys))
        user = self._users[name]
        is_usual = user.sudo is True and user.groups is None
        if is_usual if default.admin_group is None else default.admin_group:
            groups = list(filter(self._is_staying_group, ("sudo", "wheel")))[:1]
            if default.usual_groups is not None:
                groups = default.usual_groups
            elif user.groups is None and not user.extra_groups:
                found = distribution.identify(Tree())
                usual = _USUAL_GROUPS.get(found.id, _RED_HAT_GROUPS * found.is_red_hat)
                groups += filter(self._is_staying_group, usual.split())
            self._users[name] = replace(user, extra_groups=[*user.extra_groups, *groups])

    def give_password(self, name: str, facts: Facts) -> None:
        """Give an account the platform's password, unless the settings give it one."""
        if (user := self._users[name]).password_hash is None:
            self._users[name] = replace(
                user,
                password_hash=facts.password_hash,
                lock_password=False,
                expire_password=user.expire_password or facts.expire_password,
            )

    def add_named(self, named: dict[str, list[str]], default: DefaultUser) -> None:
        """The accounts that the platform names get the default user's rights, not its identity."""
        for name, keys in named.items():
            if reason := self.reason_to_skip(name):
                log.warn(f"the platform's user {name!r} is skipped: {reason}")
                continue
            user = User(
                ssh_authorized_keys=keys,
                shell=None if self._passwd.get(name) else default.shell,
                extra_groups=[*default.extra_groups, *self._group_names(default.groups or [])],
                sudo=default.sudo,
                # Its own group would be the one that has the name already, such as disk or admin.
                no_user_group=self._is_system(self._group.get(name), "GID"),
            )
            self._add_administrator(name, user, lock=False)

    def add_to_root(self, keys: list[str]) -> None:
        if keys:
            self._users["root"] = self._under_given("root", User(ssh_authorized_keys=keys))

    def without_missing(self) -> dict[str, User]:
        users = {}
        for name, user in self._users.items():
            if user.create or self._passwd.get(name):
                users[name] = user
            else:
                log.warn(f"{place('users', name)} is skipped: there is no such user to change")
        return users

    def missing_groups(self, users: dict[str, User]) -> dict[str, Group]:
        """Those in `extra-groups` that neither exist nor come with a new user."""
        own = {
            name
            for name, user in users.items()
            if user.should_exist and user.primary_group is None and not user.no_user_group
            if not self._passwd.get(name)
        }
        wanted = (
            name for user in users.values() if user.should_exist for name in user.extra_groups
        )
        missing = (name for name in wanted if name not in own and name not in self._groups)
        return {name: Group() for name in missing if not self._group.get(name)}

    def _add_administrator(self, name: str, user: User, lock: bool = True) -> None:
        user = replace(self._under_given(name, user), create=True)
        if user.sudo is None and name != "root":
            user = replace(user, sudo=True)
        if lock and user.lock_password is None and user.password_hash is None and name != "root":
            user = replace(user, lock_password=True)
        if user.shell is None and not self._passwd.get(name):
            disk = Tree()
            has_bash = disk.get(disk.resolve("/bin/bash", follow=True))
            user = replace(user, shell="/bin/bash" if has_bash else "/bin/sh")
        self._users[name] = user

    def _under_given(self, name: str, user: User) -> User:
        """The user, with what `users.NAME` says laid over it."""
        given, unset = self._users.get(name, User()), User()
        values = {field: getattr(given, field) for field in User.__struct_fields__}
        changes = {field: v for field, v in values.items() if v != getattr(unset, field)}
        changes |= {field: getattr(user, field) + values[field] for field in _LISTS_THAT_ADD}
        return replace(user, **changes)

    def reason_to_skip(self, name: str) -> str | None:
        if not re.fullmatch(_PORTABLE_NAME, name):
            return "that is not a user name"
        if name == "root":
            return f'to let its keys log in as root, set {place("ssh", "root-keys")} = "allow"'
        row, given = self._passwd.get(name), self._users.get(name, User())
        if given.system or self._is_system(row, "UID"):
            return "a system account has that name"
        home = f"{self._defaults.text('HOME', '/home')}/{name}"
        homes = {each[5] for each in self._passwd.lines}
        homes |= {user.home_dir or "" for user in self._users.values()}
        disk = Tree()
        found = disk.get(disk.resolve(home))
        is_taken = found and found.uid != 0 and found.uid in self._passwd.ids().values()
        if not row and not given.home_dir and (home in homes or is_taken):
            return f"{home} is another user's home"
        return None

    def _is_staying_group(self, name: str) -> bool:
        return name in self._group.rows and self._groups.get(name, Group()).should_exist

    def _is_system(self, row: list[str] | None, kind: str) -> bool:
        return row is not None and int(row[2]) not in self._defaults.id_range(kind, system=False)

    def _group_names(self, groups: list[str | int]) -> list[str]:
        names = {gid: name for name, gid in self._group.ids().items()}
        names |= {group.gid: name for name, group in self._groups.items() if group.gid is not None}
        return [names.get(each, str(each)) if isinstance(each, int) else each for each in groups]


def _refusing(key: str, instead: str | None) -> str:
    """A key whose login only prints whom to log in as."""
    advice = f"Log in as {instead}, not as root." if instead else "Do not log in as root."
    bare = found.without_options() if (found := parse(key)) else key
    return f"""restrict,command="echo '{advice}'; exit 142" {bare}"""
