"""What has to wait for the packages: deferred files, and enabling the units that they brought."""

import os
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from ebc_apply.accounts.lookup import Accounts
from ebc_apply.files import expansion, handover, live
from ebc_apply.job import LISTED, Action, Job
from ebc_apply.planning.planner import Planner
from ebc_apply.steps.runner import Step
from ebc_apply.tree import commit, history, preflight
from ebc_apply.tree.content import Span
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_apply.units import starting
from ebc_apply.units.enabling import Enabler
from ebc_core import state
from ebc_core.runtime import log, node, planning, systemd
from ebc_core.schema.provision import Provision
from ebc_core.sections.fetch import Resource
from ebc_core.sections.files import File
from ebc_core.sections.files import sources as file_parts
from ebc_core.settings import platform
from ebc_core.state import command_records


def steps(job: Job) -> Iterator[Step]:
    given = job.settings.provision
    files = {path: file for path, file in given.files.items() if file.defer}
    wishes = {name: unit for name, unit in given.units.items() if unit.enabled is not None}
    if files or (given.packages.install and (wishes or handover.is_needed(given))):
        late = Provision(files=files, units=wishes, links=given.links, fetch=given.fetch)
        content = (files, wishes, given.packages.install, *_occasion(late))
        is_early = (each.when == "early" or bool(each.before) for each in given.commands.values())
        may_bring_owners = bool(given.packages.install) or given.packages.upgrade or any(is_early)
        take = partial(_apply, job, late, may_bring_owners)
        # A plan finds no record of the step, since its files phase would have removed that.
        name, known_by = command_records.DEFERRED_FILES, None if planning.is_on() else content
        yield Step(name, known_by, [], take, is_safe_to_repeat=True, only_writes_files=True)


def _occasion(late: Provision) -> list[int]:
    """Return the time of the gather if a deferred file has a secret, and otherwise nothing.

    As part of the step's identity, it has each gather read the secret anew.
    """
    has_secret = any(isinstance(x, Resource) and x.is_secret() for _, x in file_parts(late))
    is_gathered = has_secret and state.exists(state.SETTINGS)
    return [os.stat(node.path(state.SETTINGS)).st_mtime_ns] if is_gathered else []


def start_units(job: Job) -> None:
    """Start the enabled units that waited for the packages and the files, or failed before them."""
    given = job.settings.provision
    if given.units and systemd.is_running() and not job.dry_run:
        systemd.run("daemon-reload")  # Not every package does so for the units that it brings.
        live.start_what_is_down(starting.enabled(given))


def _apply(job: Job, late: Provision, may_bring_owners: bool) -> list[Action]:
    is_real = node.is_live() and not job.dry_run
    # What was only listed might have made an account. So might the files phase of a dry run.
    knows_owners = is_real or not (may_bring_owners or (job.dry_run and not planning.is_on()))
    fetched = _download(late, beside_targets=not job.dry_run)
    with job.lock():
        journal, accounts, postponed = Journal(), Accounts(Provision()), []
        enabler, planner = Enabler(late, journal), Planner(Tree(), accounts, journal, fetched)
        facts = platform.read(job.settings.platform)
        for path, file in late.files.items():
            missing = _missing_owners(file, accounts)
            if knows_owners or not missing:
                if missing and file.defer == "for-owner":
                    file = _left_to_root(path, file, missing)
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
            live.restart_readers(late, journal.pending)
            live.activate(journal.pending, enabler.to_disable)
            journal.activated()
    actions = [Action(change.action, change.path) for change in changes] + postponed
    return actions + handover.after_files(job, has_packages=is_real)


def _download(late: Provision, beside_targets: bool) -> dict[int, Span]:
    if jobs := [(path, part) for path, part in file_parts(late) if isinstance(part, Resource)]:
        from ebc_apply.planning.downloads import fetch_all  # The HTTP client is slow to load.

        return fetch_all(jobs, late.fetch, beside_targets)
    return {}


def _missing_owners(file: File, accounts: Accounts) -> dict[str, str]:
    """Return the user and the group of the file that do not exist, by their fields."""
    owners = (("user", file.user, accounts.passwd), ("group", file.group, accounts.group))
    return {
        field: name
        for field, name, known in owners
        if isinstance(name, str) and name != "root" and not known.get(name)
    }


def _left_to_root(path: str, file: File, missing: dict[str, str]) -> File:
    """Give the file to root, so that the commands still run. It must not become setuid root."""
    names = " and no ".join(f"{field} {name}" for field, name in missing.items())
    log.warn(f"{path} is left to root, since there is no {names}")
    mode = file.bits()
    return replace(file, mode=mode and f"{mode & 0o777:04o}", **dict.fromkeys(missing, "root"))
