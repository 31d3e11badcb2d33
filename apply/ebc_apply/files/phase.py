"""The order of the work: download, plan, and only then change anything."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from ebc_apply import sections
from ebc_apply.accounts.lookup import Accounts, Command
from ebc_apply.files import desired_state, expansion, handover, live, steering
from ebc_apply.job import Action, Job
from ebc_apply.planning.host_files import HostFiles
from ebc_apply.planning.planner import Planner
from ebc_apply.tree import commit, history, preflight, unmounted
from ebc_apply.tree.content import Span
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.once import Once
from ebc_apply.tree.view import Change, Tree
from ebc_apply.units import enabling
from ebc_core import state
from ebc_core.runtime import log, node, planning
from ebc_core.schema.provision import Provision
from ebc_core.schema.settings import Settings
from ebc_core.sections.fetch import Resource
from ebc_core.sections.files import sources as file_parts
from ebc_core.settings import platform
from ebc_core.state import command_records, host_key_owner, in_force
from ebc_core.state.phases import keys_of


def apply(job: Job) -> list[Action]:
    settings, origin, dry_run = job.settings, job.origin, job.dry_run
    provision = settings.provision
    first = [] if dry_run else _write_resolver_files(job)
    fetched = _download(provision, not dry_run, job.fetched)
    with job.lock():
        settings = expansion.expand(settings)
        journal, once = Journal(), Once()
        provision = steering.without_databases_given_before(settings.provision, once)
        settings = replace(settings, provision=provision)
        ahead = steering.for_accounts(provision, journal, fetched)
        accounts = Accounts(provision, steering.plan(ahead, journal, fetched))
        ahead = steering.without(ahead, steering.SSHD)
        enabler = enabling.Enabler(provision, journal)

        def planned() -> Tree:
            planner = Planner(Tree(), accounts, journal, fetched)
            desired_state.plan(settings, planner, origin)
            return planner.finish()

        tree, commands = planned(), _account_commands(accounts)
        actions = first + [Action(command.action, command.what) for command in commands]
        if dry_run:
            if commands and planning.is_on():
                from ebc_apply.accounts import rehearsal  # No boot needs it.

                actions += _commit_ahead(job, ahead, journal, fetched)
                settings = replace(
                    settings, provision=steering.without(provision, steering.DATABASES)
                )
                rehearsal.run(job, commands, accounts)
                tree = planned()
            enabler.plan(tree)
            changes = tree.changes()
            history.note(job, changes)
            preflight.check(changes, dry_run=True)
            if planning.is_on():
                journal.end()
            return actions + _listed(changes) + handover.after_files(job)
        changes = tree.changes()
        unmounted.check(provision, changes)
        with log.errors_only():  # The units are planned again below, and warned of then.
            enabler.plan(tree)
        with_unit_links = tree.changes() if provision.units else changes
        preflight.check(with_unit_links, journal.size(_to_activate(with_unit_links)))
        if origin == state.SETTINGS and in_force.is_being_replaced():
            state.mark(in_force.FILES_BEGUN)
        enabler.remember()
        if any(file.defer for file in provision.files.values()):
            command_records.forget_deferred_files()
        if commands:
            from ebc_apply.accounts import shadow_tools

            actions += _commit_ahead(job, ahead, journal, fetched)
            settings = replace(settings, provision=steering.without(provision, steering.DATABASES))
            shadow_tools.run(commands, accounts, journal)
            changes = planned().changes()  # With the real ids, and the homes that useradd filled.
            preflight.check(changes)
        actions += _commit(job, changes, journal)
        accounts.once.save()
        once.save()
        if origin == state.SETTINGS:
            host_key_owner.claim()
        if node.is_live():
            live.prepare(journal.pending)
        # A unit may have come with a system extension, so it is looked for only now.
        tree = Tree()
        enabler.plan(tree)
        with enabler.recording():
            actions += _commit(job, tree.changes(), journal)
        if node.is_live():
            live.activate_before_packages(journal.pending, enabler.to_disable, provision)
            journal.activated()
        return actions + handover.after_files(job)


def rehearse(job: Job, earlier: Settings) -> Job:
    """Download and plan without changing anything, and return the job with its downloads.

    What depends on a step that differs from the `earlier` settings is left for its turn.
    """
    new, old = job.settings.provision, earlier.provision
    names, old_names = (steering.for_downloads(each) for each in (job.settings, earlier))
    if names and not (old_names and vars(names.provision) == vars(old_names.provision)):
        return job
    job = job._replace(fetched=_download(new, beside_targets=True))
    if _before_the_files(new) == _before_the_files(old):
        with log.errors_only():  # The real run warns.
            apply(job._replace(dry_run=True))
    return job


def _before_the_files(provision: Provision) -> list[object]:
    early = [command for command in provision.commands.values() if command.when == "early"]
    return [early, *(getattr(provision, key.replace("-", "_")) for key in keys_of("disks"))]


def write_ahead(job: Job, paths: Iterable[str]) -> list[Action]:
    """Write the entries at these paths for an earlier phase, whose tools read them."""
    chosen = steering.entries_at(job.settings.provision, paths)
    if not (chosen.files or chosen.links):
        return []
    fetched, facts = _download(chosen, beside_targets=True), platform.read(job.settings.platform)
    files = {path: expansion.rendered(path, file, facts) for path, file in chosen.files.items()}
    with job.lock():
        return _commit_ahead(job, chosen.replace(files=files), Journal(), fetched)


def _account_commands(accounts: Accounts) -> list[Command]:
    if not (accounts.users or accounts.groups):
        return []
    from ebc_apply.accounts import commands  # Slow to load, and many settings have no account.

    return commands.plan(accounts)


def _write_resolver_files(job: Job) -> list[Action]:
    """Write /etc/hosts and /etc/resolv.conf now, if a download may depend on them."""
    if not (settings := steering.for_downloads(job.settings)):
        return []
    fetched = _download(settings.provision, beside_targets=True)
    with job.lock(), log.errors_only():  # They are planned again with the rest, and warned of then.
        planner = Planner(Tree(), Accounts(Provision()), journal := Journal(), fetched)
        desired_state.plan_paths(settings.provision, planner)
        if settings.provision.hosts:
            sections.load("host_names").plan(settings, HostFiles(planner, job.origin))
        preflight.check(changes := planner.finish().changes())
        return _commit(job, changes, journal) if changes else []


def _commit_ahead(
    job: Job, chosen: Provision, journal: Journal, fetched: dict[int, Span]
) -> list[Action]:
    if not (changes := steering.plan(chosen, journal, fetched).changes()):
        return []
    preflight.check(changes, dry_run=job.dry_run)
    if not job.dry_run:
        return _commit(job, changes, journal, keep_downloads=True)
    history.note(job, changes)
    journal.end()
    return _listed(changes)


def _download(
    provision: Provision, beside_targets: bool, known: Mapping[int, Span] = {}
) -> dict[int, Span]:
    jobs = [(path, part) for path, part in file_parts(provision) if isinstance(part, Resource)]
    jobs = [(path, part) for path, part in jobs if not provision.files[str(path[1])].defer]
    if not (jobs := [(path, part) for path, part in jobs if id(part) not in known]):
        return dict(known)
    from ebc_apply.planning.downloads import fetch_all  # The HTTP client is slow to load.

    return {**known, **fetch_all(jobs, expansion.for_downloads(provision), beside_targets)}


def _to_activate(changes: list[Change]) -> list[str]:
    return [change.path for change in changes] if node.is_live() else []


def _commit(
    job: Job, changes: list[Change], journal: Journal, keep_downloads: bool = False
) -> list[Action]:
    if job.origin == state.SETTINGS and in_force.is_being_replaced():
        from ebc_apply.files import undo  # A first boot has nothing to go back to.

        undo.keep(changes)
    history.note(job, changes)
    journal.begin(_to_activate(changes))
    commit.commit(changes, keep_downloads)
    journal.end()
    return _listed(changes)


def _listed(changes: list[Change]) -> list[Action]:
    return [Action(change.action, change.path) for change in changes]
