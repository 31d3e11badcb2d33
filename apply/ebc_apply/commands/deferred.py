"""What has to wait for the packages: deferred files, and enabling the units that they brought."""

from collections.abc import Iterator
from functools import partial

from ebc_apply.accounts.lookup import Accounts
from ebc_apply.files import expansion, live
from ebc_apply.files.enabling import Enabler
from ebc_apply.files.planner import Planner
from ebc_apply.job import LISTED, Action, Job
from ebc_apply.steps import runner
from ebc_apply.steps.runner import Step
from ebc_apply.tree import commit, history, preflight
from ebc_apply.tree.content import Span
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure
from ebc_core.settings import platform
from ebc_core.settings.schema.provision import File, Provision, Resource


def steps(job: Job) -> Iterator[Step]:
    given = runner.provision_of(job)
    files = {path: file for path, file in given.files.items() if file.defer}
    wishes = {name: unit for name, unit in given.units.items() if unit.enabled is not None}
    if files or (wishes and given.packages.install):
        late = Provision(files=files, units=wishes, links=given.links, fetch=given.fetch)
        content = (files, wishes, given.packages.install)
        take = partial(_apply, job, late)
        name = "deferred files and units"
        yield Step(name, content, [], take, is_safe_to_repeat=True, only_writes_files=True)


def _apply(job: Job, late: Provision) -> list[Action]:
    is_real = node.is_live() and not job.dry_run
    fetched = _download(late, beside_targets=not job.dry_run)
    with job.lock():
        journal, accounts, postponed = Journal(), Accounts(Provision()), []
        enabler, planner = Enabler(late, journal), Planner(Tree(), accounts, journal, fetched)
        facts = platform.read(job.settings.platform)
        for path, file in late.files.items():
            if is_real or _has_owner(path, file, accounts):
                planner.file(path, expansion.rendered(path, file, facts))
            elif job.dry_run:
                postponed.append(Action("create", path))
            else:
                postponed.append(Action(LISTED, f"create {path}, whose owner does not exist yet"))
        tree = planner.finish()
        if is_real:  # Otherwise no package has been installed.
            enabler.plan(tree)
        changes = tree.changes()
        preflight.check(changes, dry_run=job.dry_run)
        history.note(job, changes)
        if not job.dry_run:
            with enabler.recording():
                journal.begin(change.path for change in changes if is_real)
                commit.commit(changes)
                journal.end()
        if is_real:
            live.prepare(journal.pending)
            live.activate(journal.pending)
            journal.activated()
        return [Action(change.action, change.path) for change in changes] + postponed


def _download(late: Provision, beside_targets: bool) -> dict[int, Span]:
    if jobs := [(path, part) for path, part in late.file_parts() if isinstance(part, Resource)]:
        from ebc_apply.files.downloads import fetch_all  # The HTTP client is slow to load.

        return fetch_all(jobs, late.fetch, beside_targets)
    return {}


def _has_owner(path: str, file: File, accounts: Accounts) -> bool:
    try:
        accounts.uid(file.user or 0, path)
        accounts.gid(file.group or 0, path)
    except Failure:
        return False
    return True
