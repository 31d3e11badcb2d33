"""A dry run of every phase, described for `early-boot-config plan`.

Each phase sees the tree as the phases before it would have left it.
"""

from msgspec.structs import replace

from ebc_apply import delivered, plan_report
from ebc_apply.accounts import access
from ebc_apply.accounts.databases import Database
from ebc_apply.drift import Applied
from ebc_apply.job import LISTED, Action, Job, run_phase
from ebc_apply.plan_report import PathChange, PathState, PhasePlan, Step
from ebc_apply.safe_mode import switch
from ebc_apply.tree import content
from ebc_apply.tree.view import Change, Foreseen, Item, Tree, ancestors
from ebc_core import state
from ebc_core.runtime import log, planning
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.schema.settings import Settings
from ebc_core.schema.vendor_entries import Choice
from ebc_core.sections.files import Download, sources
from ebc_core.settings.tree import Table
from ebc_core.state import given
from ebc_core.state.phases import FILES, PHASES, Phase
from ebc_core.state.safe_mode import SavedAccess

_LONGEST_TEXT = 1 << 17
_SSH_SERVERS = ("/usr/sbin/sshd", "/usr/bin/sshd", "/usr/sbin/dropbear")


def describe(table: Table, fetch: bool, choice: Choice | None) -> plan_report.Report:
    """Return what each phase would do with these settings.

    `choice` has the settings with and without vendor data, where there is any.
    """

    def planned(each: Table) -> Settings:
        return parse(each) if fetch else _without_downloads(parse(each))

    job = Job(planned(table), state.SETTINGS, dry_run=True, planned_choice=choice, parse=planned)
    with planning.started() as plan, log.without_repeats():
        foreseen = plan.memory(Foreseen).changes
        applied = Applied(table, fetch)
        phases = [_plan(p, job, foreseen, applied) for p in PHASES if p.must_run(table)]
        found, obstacles = access.examine(Tree())
    caveats = [*_caveats(parse(table), fetch, plan.unreadable), *map(_text, obstacles)]
    return plan_report.Report(phases, _described(found), caveats)


def logins_in_safe_mode(saved: SavedAccess) -> list[plan_report.Login]:
    """Return who could log in if the boot failed before it had changed an account."""
    with planning.started(), log.errors_only():
        switch.give_logins(saved)
        return _described(access.logins(Tree()))


def _described(logins: list[access.Login]) -> list[plan_report.Login]:
    return [plan_report.Login(*each, each.can_use_sudo(), str(each)) for each in sorted(logins)]


def _plan(phase: Phase, job: Job, changes: list[Change], applied: Applied) -> PhasePlan:
    """Run a phase dry. The plan's trees add each change of a path to `changes`."""
    changes.clear()
    old_names = _Names()
    actions = delivered.files_phase(job) if phase == FILES else run_phase(phase, job)
    names = _Names()
    actions = [each for each in actions if not applied.has_step(phase, each)]
    # What is only listed under --root is still done by the boot.
    actions = [Action(*a.what.split(" ", 1)) if a.action == LISTED else a for a in actions]
    of_paths = {(change.action, change.path) for change in changes}
    steps = [Step(*each, names.account(each)) for each in actions if each not in of_paths]
    paths = [names.change(each, old_names) for each in changes if not applied.has_change(each)]
    return PhasePlan(phase.name, steps, paths)


class _Names:
    """Describes paths and accounts with the names that the ids will have."""

    def __init__(self) -> None:
        self._passwd, self._group = Database("passwd"), Database("group")
        self._users = {0: "root"} | {uid: name for name, uid in self._passwd.ids().items()}
        self._groups = {0: "root"} | {gid: name for name, gid in self._group.ids().items()}
        self.secrets = _paths_of_secrets()
        self._memberships: dict[str, list[str]] = {}
        for name, row in sorted(self._group.rows.items()):
            for member in row[3].split(","):
                self._memberships.setdefault(member, []).append(name)

    def account(self, action: Action) -> str:
        kind, _, name = action.what.removeprefix("groups of ").partition(" ")
        if kind == "group" and (row := self._group.rows.get(name)):
            return f"gid {row[2]}"
        if kind == "user" and (row := self._passwd.rows.get(name)):
            primary = self._groups.get(int(row[3]), row[3]) if row[3].isdecimal() else row[3]
            groups = " ".join(dict.fromkeys([primary, *self._memberships.get(name, ())]))
            return f"uid {row[2]}, groups {groups}, home {row[5]}, shell {row[6]}"
        return ""

    def change(self, change: Change, before: "_Names") -> PathChange:
        old = change.old and (before if change.old.inode else self)._state(change.old)
        new = change.new and self._state(change.new)
        if change.path in before.secrets:  # Neither side may show what the file holds now.
            for side in filter(None, (old, new)):
                side.text = None
        return PathChange(change.action, _text(change.path), old, new, list(map(list, change.keys)))

    def _state(self, item: Item) -> PathState:
        user = self._users.get(item.uid, str(item.uid))
        group = self._groups.get(item.gid, str(item.gid))
        kind, size = "hard link" if item.hard else item.kind, content.size(item.content)
        found = PathState(kind, f"{item.mode:04o}", _text(user), _text(group), size)
        if kind != "file":
            found.target = _text(item.hard or item.target) or None
        elif size <= _LONGEST_TEXT:
            data = content.whole(item.content)
            text = data.decode(errors="replace")
            if len(data) == size and "\0" not in text and text.encode() == data:
                found.text = text
        return found


def _paths_of_secrets() -> set[str]:
    try:
        return {path for path, written in given.read().paths.items() if written.is_secret}
    except Failure:  # A run goes on without a damaged record too.
        return set()


def _text(name: str) -> str:
    """A name on disk need not be UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _without_downloads(settings: Settings) -> Settings:
    from ebc_core.net import resource

    def local(part: str | Download) -> str | Download:
        if isinstance(part, str) or resource.is_inline(part.source) or part.is_secret():
            return part
        return f"<the content of {resource.shown(part.source)}>\n"

    provision = settings.provision
    files = {
        path: replace(
            file,
            contents=file.contents and local(file.contents),
            append=list(map(local, file.append)),
        )
        for path, file in provision.files.items()
    }
    users = {name: replace(user, ssh_import_ids=[]) for name, user in provision.users.items()}
    default = provision.default_user and replace(provision.default_user, ssh_import_ids=[])
    provision = provision.replace(files=files, users=users, default_user=default)
    return replace(settings, provision=provision)


def _caveats(settings: Settings, has_fetched: bool, unreadable: set[str]) -> list[str]:
    found, provision = [], settings.provision
    users = [*provision.users.values(), provision.default_user]
    if not has_fetched and any(user and user.ssh_import_ids for user in users):
        found.append("The keys of ssh-import-ids were not downloaded, and are not counted.")
    if any(isinstance(part, Download) and part.is_secret() for _, part in sources(provision)):
        found.append("Secrets are not read, so one that has changed in its store is not listed.")
    if state.exists("/bin/sh") and not any(map(state.exists, _SSH_SERVERS)):
        found.append("The image has no SSH server, so keys work only if a package brings one.")
    closed = sorted(path for path in unreadable if unreadable.isdisjoint(ancestors(path)))
    if closed:
        found.append(f"This user cannot read {_text(', '.join(closed))}, which count as empty.")
    return found
