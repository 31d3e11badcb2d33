"""Giving the saved accounts their access. This only adds, and notes first what it will add."""

import time
from collections.abc import Iterator

from msgspec.structs import replace

from ebc_apply.accounts import passwords
from ebc_apply.accounts.databases import Database
from ebc_apply.files import expansion, phase
from ebc_apply.job import Action, Job
from ebc_apply.sections import ssh_keys, sudoers
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.once import Once, Password
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.logins.hashes import is_usable
from ebc_core.runtime import log, planning
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.provision import Provision
from ebc_core.schema.settings import Settings
from ebc_core.sections.accounts import User
from ebc_core.sections.fetch import Resource
from ebc_core.sections.files import File
from ebc_core.state import given
from ebc_core.state.given import Gift, Kind

_REPLACING: tuple[Kind, ...] = ("password", "shell", "expiry")
_NO_END = "9999-12-31"


def grant(settings: Settings) -> list[Action]:
    saved = expansion.expand_logins(settings, import_keys=not planning.is_on())
    whole = Provision(
        users={name: user for name, user in saved.users.items() if user.should_exist},
        groups={name: group for name, group in saved.groups.items() if group.should_exist},
        files={path: file for path, file in saved.files.items() if _needs_nothing_else(file)},
        ssh=saved.ssh,
    )
    try:
        return _apply(whole)
    except (Failure, OSError) as error:
        log.warn(f"safe mode goes on piece by piece: {describe_error(error)}")
    actions = []
    for what, *attempts in _pieces(whole):
        for piece in attempts:
            try:
                actions += _apply(piece)
                break
            except (Failure, OSError) as error:
                log.warn(f"safe mode cannot make {what} as it is given: {describe_error(error)}")
    return actions


def _pieces(whole: Provision) -> Iterator[tuple[str, *tuple[Provision, ...]]]:
    """Each part by itself, so that one fault costs no other login. A user gets three tries."""
    for name, group in whole.groups.items():
        yield f"the group {name}", Provision(groups={name: replace(group, members=[])})
    for name, user in whole.users.items():
        joins = [each for each, group in whole.groups.items() if name in group.members]
        user = replace(user, extra_groups=[*user.extra_groups, *joins])
        bare = User(
            ssh_authorized_keys=user.ssh_authorized_keys,
            password_hash=user.password_hash,
            lock_password=user.lock_password,
            shell=user.shell,
            expires=user.expires,
            sudo=True if user.sudo is True else None,
        )
        plain = replace(bare, sudo=user.sudo, groups=user.groups, extra_groups=user.extra_groups)
        yield f"the user {name}", *(Provision(users={name: x}) for x in (user, plain, bare))
    for path, file in whole.files.items():
        yield path, Provision(files={path: file})
    if whole.ssh:
        yield "sshd's configuration", Provision(ssh=whole.ssh)


def _needs_nothing_else(file: File) -> bool:
    """Neither a download, which may be what has failed, nor a package."""
    parts = (file.contents, *file.append)
    is_remote = any(isinstance(x, Resource) and not x.source.startswith("data:") for x in parts)
    return file.should_exist and not (is_remote or file.defer or file.template)


def _apply(provision: Provision) -> list[Action]:
    before = _Before()
    joins: dict[str, list[str]] = {}
    for name, group in provision.groups.items():
        for member in group.members:
            joins.setdefault(member, []).append(name)
    members = {name: User() for name in joins if before.passwd.get(name)}
    users, gifts = {}, list[Gift]()
    for name, user in (members | provision.users).items():
        users[name] = before.only_adding(name, user, joins.get(name, []), provision)
        gifts += before.gifts(name, users[name])
    groups = {name: replace(each, members=[]) for name, each in provision.groups.items()}
    groups = {name: each for name, each in groups.items() if not before.group.get(name)}
    files = {path: file for path, file in provision.files.items() if not before.has(path)}
    if not planning.is_on():
        _record([*gifts, *(Gift("file", path) for path in files)])
    added = provision.replace(users=users, groups=groups, files=files)
    return phase.apply(Job(Settings(provision=added), state.ACCESS, dry_run=planning.is_on()))


def _record(gifts: list[Gift]) -> None:
    """Add to the record. After a second failure, what an account had before the first counts."""
    with given.changing() as record:
        replaced = {(x.kind, x.name): x for x in record.by_safe_mode if x.kind in _REPLACING}
        for gift in gifts:
            if earlier := replaced.get((gift.kind, gift.name)):
                record.by_safe_mode.remove(earlier)
                gift = replace(gift, before=earlier.before)
            record.by_safe_mode.append(gift)
        record.by_safe_mode = list(dict.fromkeys(record.by_safe_mode))


class _Before:
    """The accounts as they are now. Earlier user data may have given them more than the image."""

    def __init__(self) -> None:
        self.passwd, self.group, self._shadow = map(Database, ("passwd", "group", "shadow"))
        self._tree, self._journal = Tree(), Journal()

    def has(self, path: str) -> bool:
        return self._tree.get(self._tree.resolve(path)) is not None

    def only_adding(self, name: str, user: User, joins: list[str], provision: Provision) -> User:
        names = {gid: each for each, gid in self.group.ids().items()}
        names |= {group.gid: each for each, group in provision.groups.items() if group.gid}
        listed = [names.get(x, "") if isinstance(x, int) else x for x in user.groups or ()]
        groups = list(filter(None, dict.fromkeys([*listed, *user.extra_groups, *joins])))
        # A group or a shell may come with a package, and safe mode installs none.
        known = {*self.group.rows, *provision.groups, *provision.users}
        for missing in [each for each in groups if each not in known]:
            log.warn(f"safe mode leaves {name} out of the group {missing}, which does not exist")
            groups.remove(missing)
        user = replace(user, groups=None, extra_groups=groups, ssh_import_ids=[])
        if user.shell and self.has("/bin/sh") and not self.has(user.shell):
            log.warn(f"safe mode does not give {name} the shell {user.shell}, which is missing")
            user = replace(user, shell=None if self.passwd.get(name) else "/bin/sh")
        if not self.passwd.get(name):
            return user
        last_day, expires = self._last_day(name), None
        if user.ssh_authorized_keys and last_day and int(last_day) * 86400 <= time.time():
            expires = user.expires or _NO_END
        keys = [*self._our_keys(name), *user.ssh_authorized_keys]
        user = replace(user, uid=None, home_dir=None, primary_group=None, expires=expires)
        user = replace(user, ssh_authorized_keys=keys, sudo=user.sudo or None)
        # A password from earlier user data stays. One left from building the image does not.
        was_set_up = self._our_keys(name) or self.has(sudoers.path_of(name))
        was_given = Once().stored.passwords.get(name, Password()).digest
        if (was_set_up or was_given) and is_usable(self._password(name)):
            user = replace(user, password_hash=None, lock_password=None, expire_password=False)
        return user

    def gifts(self, name: str, user: User) -> Iterator[Gift]:
        """Yield what these settings would add to the account."""
        yield Gift("sudo", name)  # The journal knows whether a rule is really safe mode's.
        if (row := self.passwd.get(name)) is None:
            yield Gift("user", name)
        known, joined = self._our_keys(name), self.group.with_member(name)
        keys = (key for key in map(str.strip, user.ssh_authorized_keys) if key not in known)
        yield from (Gift("SSH key", name, item=key) for key in keys)
        yield from (Gift("membership", name, item=x) for x in user.extra_groups if x not in joined)
        if (field := passwords.wanted_field(user, old := self._password(name))) != old:
            yield Gift("password", name, item=field, before=old)
        if row and user.shell not in (None, row[6]):
            yield Gift("shell", name, item=str(user.shell), before=row[6])
        if row and user.expires:
            yield Gift("expiry", name, item=str(user.expiry_day()), before=self._last_day(name))

    def _last_day(self, name: str) -> str:
        row = self._shadow.rows.get(name)
        return row[7] if row and row[7].isdecimal() else ""

    def _our_keys(self, name: str) -> list[str]:
        row = self.passwd.get(name)
        return ssh_keys.written_earlier(row[5], self._tree, self._journal) if row else []

    def _password(self, name: str) -> str:
        row = self._shadow.rows.get(name)
        return row[1] if row else passwords.NO_PASSWORD
