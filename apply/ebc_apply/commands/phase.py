"""The order of the work: packages, deferred files and units, commands, and the final reboot."""

from collections.abc import Callable, Iterator
from functools import partial

from ebc_apply.commands import power
from ebc_apply.job import Action, EndedWithFailures, Job, sparing_the_owner
from ebc_apply.steps import runner, user_commands
from ebc_apply.steps.runner import Step
from ebc_core.runtime import log, node, priority, systemd
from ebc_core.runtime.errors import Failure
from ebc_core.state.phases import COMMANDS


def apply(job: Job) -> list[Action]:
    if node.is_live() and not job.dry_run:
        _wait_for_network()
    priority.restore()
    actions, problems = runner.run(job, COMMANDS, all_steps(job))
    if problems:
        raise EndedWithFailures(f"{'; '.join(problems)}; {runner.advice(COMMANDS)}")
    return actions


def all_steps(job: Job) -> Iterator[Step]:
    """Lazy, since a package or a deferred file may put a script into a folder."""
    given = job.settings.provision
    commands = partial(user_commands.from_settings, job, COMMANDS, install=partial(_install, job))
    may_need_packages = given.has("packages") or given.locale or given.ntp
    is_late = any(file.defer for file in given.files.values())
    if may_need_packages or is_late or any(each.before for each in given.commands.values()):
        from ebc_apply import vendor_data  # These are slow to load.
        from ebc_apply.commands import deferred, packages

        added = vendor_data.ADDED_TO_REPOSITORIES
        yield from commands("repositories")
        yield from _sparing_the_owner(job, packages.steps_for_commands, "packages")
        yield from commands("packages")
        yield from _sparing_the_owner(job, packages.steps, "packages", *added)
        yield from _sparing_the_owner(job, packages.steps_for_settings, "locale", "ntp")
        yield from commands("deferred-files")
        yield from _sparing_the_owner(job, deferred.steps, "files", "units")
        deferred.start_units(job)
        yield from commands("script-folders")
    yield from user_commands.from_script_folders(job)
    yield from commands(None)
    yield from power.steps(job)


def _install(job: Job, names: list[str]) -> None:
    from ebc_apply.commands import packages  # It is slow to load.

    packages.install(job, names)


def _sparing_the_owner(
    job: Job, steps: Callable[[Job], Iterator[Step]], *keys: str
) -> Iterator[Step]:
    """Yield steps that mix the vendor's entries with the owner's, and fail only for the owner's."""

    from ebc_apply import vendor_data

    def take(name: str, job: Job) -> list[Action]:
        if not (step := next((each for each in steps(job) if each.name == name), None)):
            return []
        choice = job.vendor_choice() if name == "packages" else None
        with vendor_data.attempt_at_packages(choice, job.settings.provision.files):
            done = step.take()
        return step.plan if done is None else done

    for step in steps(job):
        yield step._replace(take=partial(sparing_the_owner, job, partial(take, step.name), *keys))


def _wait_for_network() -> None:
    """Wait until the cluster's certificates are in place, and the network is online."""
    if systemd.is_running():
        log.info("waiting for network-online.target")
        try:
            systemd.run("start", systemd.ALONE, systemd.TARGET)
        except Failure as failure:
            log.debug(str(failure))  # An installation with pip has no units.
        try:
            systemd.run("start", "network-online.target")
        except Failure as failure:
            log.advise(f"going on, although the network may not be online: {failure}")
