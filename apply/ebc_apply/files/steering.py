"""The entries that decide what an earlier step does, and so are written before that step."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from msgspec.json import encode
from msgspec.structs import replace

from ebc_apply.accounts.databases import Defaults
from ebc_apply.accounts.lookup import Accounts
from ebc_apply.files import desired_state
from ebc_apply.planning.planner import Planner
from ebc_apply.tree import content
from ebc_apply.tree.content import Span
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.once import Once
from ebc_apply.tree.view import Tree
from ebc_core.schema.provision import Provision
from ebc_core.schema.settings import Settings
from ebc_core.sections.files import Directory, Download, File, Link
from ebc_core.settings.tree import clean_path

_Entry = TypeVar("_Entry", File, Directory, Link)

# The account tools rewrite these, so an entry for one is not written again after them.
DATABASES = [f"/etc/{n}" for n in ("passwd", "shadow", "group", "gshadow", "subuid", "subgid")]
# These decide how a password is locked. They are only read ahead, since `ssh` adds lines to them.
SSHD = ["/etc/ssh/sshd_config", "/etc/ssh/sshd_config.d"]
_FOR_ACCOUNTS = [*DATABASES, *SSHD, "/etc/login.defs", "/etc/default/useradd", "/etc/skel"]
_FOR_DOWNLOADS = ["/etc/hosts", "/etc/resolv.conf"]


def for_downloads(settings: Settings) -> Settings | None:
    """Return the settings that decide where a name leads, if there is something to download."""
    provision = settings.provision
    chosen = entries_at(provision, _FOR_DOWNLOADS)
    remote = downloaded(provision)
    users = (*provision.users.values(), provision.default_user)
    if not (remote or any(user and user.ssh_import_ids for user in users)):
        return None
    late = {path for path, file in chosen.files.items() if file.template or path in remote}
    chosen = without(chosen, late)
    if provision.hosts and provision.hosts.entries and "/etc/hosts" not in map(_normal, late):
        chosen = chosen.replace(
            hosts=provision.hosts,
            hostname=provision.hostname,
            platform_hostname=provision.platform_hostname,
        )
    is_needed = chosen.files or chosen.links or chosen.hosts
    return replace(settings, provision=chosen) if is_needed else None


def downloaded(provision: Provision) -> set[str]:
    """Return the paths of the files that this phase gets from the network."""
    return {
        path
        for path, file in provision.files.items()
        for part in (file.contents, *file.append)
        if isinstance(part, Download) and not (file.defer or part.source.startswith("data:"))
    }


def for_accounts(provision: Provision, journal: Journal, fetched: Mapping[int, Span]) -> Provision:
    """Return the entries that the account tools read, with the skeleton wherever it is to be."""
    if not (provision.users or provision.groups):
        return Provision()
    chosen = entries_at(provision, _FOR_ACCOUNTS)
    if chosen.files and (skeleton := Defaults(plan(chosen, journal, fetched)).text("SKEL", "")):
        return entries_at(provision, [*_FOR_ACCOUNTS, skeleton])
    return chosen


def without(provision: Provision, paths: Iterable[str]) -> Provision:
    """Return the settings without the files at or below these paths."""
    is_left_out = _is_at(paths)
    files = {path: file for path, file in provision.files.items() if not is_left_out(path)}
    return provision.replace(files=files)


def without_databases_given_before(provision: Provision, once: Once) -> Provision:
    """Leave out an unchanged entry for an account database. It would drop the newer accounts."""
    is_database = _is_at(DATABASES if provision.users or provision.groups else ())
    done = [
        path
        for path, file in provision.files.items()
        if is_database(path) and not once.is_due(f"{path}:{content.digest((encode(file),))}")
    ]
    return without(provision, done) if done else provision


def entries_at(provision: Provision, paths: Iterable[str]) -> Provision:
    """Return the entries at or below these paths. Those whose owner is still to come are root's."""
    is_chosen, accounts = _is_at(paths), Accounts(Provision())

    def chosen(entries: dict[str, _Entry]) -> dict[str, _Entry]:
        return {path: owned(entry) for path, entry in entries.items() if is_chosen(path)}

    def owned(entry: _Entry) -> _Entry:
        if isinstance(entry.user, str) and not accounts.passwd.get(entry.user):
            entry = replace(entry, user=None)
        if isinstance(entry.group, str) and not accounts.group.get(entry.group):
            entry = replace(entry, group=None)
        return entry

    return Provision(
        files={path: file for path, file in chosen(provision.files).items() if not file.defer},
        directories=chosen(provision.directories),
        links={path: link for path, link in chosen(provision.links).items() if not link.hard},
        fetch=provision.fetch,
        ca_certificates=provision.ca_certificates,
    )


def plan(chosen: Provision, journal: Journal, fetched: Mapping[int, Span]) -> Tree:
    planner = Planner(Tree(), Accounts(Provision()), journal, fetched)
    desired_state.plan_paths(chosen, planner)
    return planner.finish()


def _is_at(paths: Iterable[str]) -> Callable[[str], bool]:
    """Return a test for whether an entry's path is one of these, or is below one."""
    folders = tuple(f"{_normal(path)}/" for path in paths)
    return lambda path: f"{_normal(path)}/".startswith(folders)


def _normal(path: str) -> str:
    return posixpath.normpath(clean_path(path))
