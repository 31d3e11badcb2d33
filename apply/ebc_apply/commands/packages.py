"""Installing packages with apt or dnf, waiting out a lock or a mirror that is down."""

import os
import platform
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ebc_apply.commands import apt_trust, power, repositories
from ebc_apply.job import Action, Job
from ebc_apply.steps import process, runner
from ebc_apply.steps.process import ProgramFailed
from ebc_apply.steps.runner import Step
from ebc_apply.steps.user_commands import shown_package
from ebc_core.runtime import log, systemd, tools
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.sections.commands import Power
from ebc_core.sections.packages import Apt, Dnf, Packages
from ebc_core.state import needed_packages
from ebc_core.state.phases import COMMANDS

_APT_OPTIONS = (
    *("--yes", "--quiet"),
    # A file that the settings wrote stays, and dpkg does not ask about it.
    *("-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold"),
    *("-o", "APT::Update::Error-Mode=any"),  # Or `update` succeeds without reaching a mirror.
)
_VARIABLES = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8", "LANGUAGE": ""}
# Neither tool tells passing trouble from lasting errors by its exit code.
_PASSING_TROUBLE = {
    "the package manager's lock": (
        rb"Could not get lock|lock (?:was|is) locked|is locked by"
        rb"|(?:obtain|can't create) (?:the |rpm )?transaction lock(?!.*(?:denied|Read-only))"
    ),
    "a mirror": (
        rb"(?:Temporary failure|wicked happened) resolving|Could not (?:resolve|connect)"
        rb"|Unable to connect|Connection (?:failed|timed out)|Cannot initiate the connection"
        rb"|Hash Sum mismatch|Mirror sync in progress|Failed to fetch \S+ +(?:429|5\d\d) "
        rb"|Curl error \((?:5|6|7|18|28|52|56)\)|Status code: (?:429|5\d\d)"
    ),
}
_LONGEST_PAUSE = 10
_TIME_SERVICES = {"chrony": "chronyd.service", "systemd-timesyncd": "systemd-timesyncd.service"}
_REBOOT_MARKERS = ("/run/reboot-required", "/run/reboot-needed")


def steps(job: Job) -> Iterator[Step]:
    wanted = job.settings.provision.packages
    plan = [Action("configure", "apt")] if wanted.apt != Apt() else []
    plan += [Action("add", f"repository {n}") for n in (*wanted.apt.sources, *wanted.dnf.repos)]
    plan += [Action("update", "package index")] if _needs_index(wanted) else []
    plan += [Action("upgrade", "all packages")] if wanted.upgrade else []
    plan += [Action("install", f"package {shown_package(name)}") for name in wanted.install]
    if not plan:
        return
    take = partial(_apply, job, wanted)
    yield Step("packages", wanted, plan, take, wanted.on_failure, is_safe_to_repeat=True)
    if wanted.reboot_if_required and (wanted.install or wanted.upgrade):
        plan = [Action("reboot", "if the packages require it")]
        yield Step(
            "reboot for packages", wanted, plan, partial(_reboot_if_required, job), reboots=True
        )


def steps_for_commands(job: Job) -> Iterator[Step]:
    """Yield a step that gives apt its options and mirrors, if a command needs those first."""
    given = job.settings.provision
    apt = replace(given.packages.apt, sources={})
    if apt != Apt() and any(each.before == "packages" for each in given.commands.values()):
        take, name = partial(_configure_apt, job, apt), "options and mirrors of apt"
        yield Step(name, apt, [], take, given.packages.on_failure, is_safe_to_repeat=True)


def _configure_apt(job: Job, apt: Apt) -> None:
    if _Manager(job).is_apt:
        repositories.write_apt(apt, job.settings.provision.fetch)


def install(job: Job, names: list[str]) -> None:
    """Install the packages of a command. Of NAME|OTHER, the first that can be installed counts."""
    manager = _Manager(job)
    manager.try_to_update()  # If one repository fails, another may have the packages.
    choices = [name.split("|") for name in names]
    rest = [last for *first, last in choices if not any(map(manager.try_to_install, first))]
    if rest:
        manager.install(Packages(install=rest))


def steps_for_settings(job: Job) -> Iterator[Step]:
    """Yield a step that installs what `locale` and `ntp` need, if the image still lacks that."""
    given = job.settings.provision
    client = given.ntp.client if given.ntp and given.ntp.enabled else None
    if client == "auto" and "chrony" in given.packages.install:
        client = None
    lacking = (needed_packages.for_locale(given.locale), needed_packages.for_ntp(client))
    if names := [name for name in lacking if name and name not in given.packages.install]:
        plan = [Action("install", f"package {name}") for name in names]
        take = partial(_install_for_settings, job, names)
        yield Step(
            "packages for locale and ntp", names, plan, take, "continue", is_safe_to_repeat=True
        )


def _install_for_settings(job: Job, names: list[str]) -> None:
    manager = _Manager(job)
    manager.update()
    manager.install(Packages(install=names, on_failure="continue"))
    if not manager.is_apt and systemd.is_running():  # apt starts a new service by itself.
        for package in _TIME_SERVICES.keys() & names:
            systemd.run("enable", "--now", _TIME_SERVICES[package])


def _needs_index(wanted: Packages) -> bool:
    return bool(wanted.update or wanted.upgrade or wanted.install or wanted.apt.sources)


def _apply(job: Job, wanted: Packages) -> None:
    manager = _Manager(job)
    other, unused = ("dnf", wanted.dnf != Dnf()) if manager.is_apt else ("apt", wanted.apt != Apt())
    if unused:
        log.warn(f"packages.{other} is not applied, since this system uses {manager.tool}")
    failures: list[Failure] = []
    work: list[Callable[[], object]] = []
    if manager.is_apt:
        passed_over = failures if wanted.on_failure == "continue" else None
        archives = repositories.write_apt(wanted.apt, job.settings.provision.fetch, passed_over)
        add = partial(manager.call, "add-apt-repository", "--yes", "--no-update")
        work += [partial(add, archive) for archive in archives]
        work.append(partial(apt_trust.settle, job.settings.provision, manager.try_to_update))
    else:
        repositories.write_dnf(wanted.dnf)
    work += [manager.update] if _needs_index(wanted) else []
    work += [manager.upgrade] if wanted.upgrade else []
    work += [partial(manager.install, wanted)] if wanted.install else []
    for each in work:
        try:
            each()
        except Failure as failure:
            if wanted.on_failure == "stop":
                raise
            failures.append(failure)
    if failures:
        raise ProgramFailed("; ".join(map(str, failures)), getattr(failures[-1], "code", None))


def _reboot_if_required(job: Job) -> list[Action]:
    if not (any(map(os.path.exists, _REBOOT_MARKERS)) or _Manager(job).asks_for_reboot()):
        return []
    power.shut_down(Power("reboot", message="Rebooting for the new packages"))
    return [Action("reboot", "now")]


class _Manager:
    def __init__(self, job: Job) -> None:
        self._variables = runner.variables(job, COMMANDS) | _VARIABLES
        # Either family can have the other's tool installed, for building images.
        names = ("apt-get", "dnf", "yum") if _is_like_debian() else ("dnf", "yum", "apt-get")
        if not (tool := next(filter(tools.find, names), None)):
            raise Failure("neither apt-get nor dnf is installed; add the packages to the image")
        self.tool, self.is_apt = tool, tool == "apt-get"

    def update(self) -> bytes:
        return self._do("update" if self.is_apt else "makecache")

    def try_to_update(self) -> bytes:
        """Return the end of what an update says, even if it fails."""
        try:
            return self.update()
        except ProgramFailed as failure:
            return failure.tail

    def upgrade(self) -> None:
        self._do("dist-upgrade" if self.is_apt else "upgrade")

    def install(self, wanted: Packages) -> None:
        try:
            self._install(wanted.install)
        except ProgramFailed as failure:
            if wanted.on_failure == "stop" or isinstance(failure, _GaveUp):
                raise
            # One wrong name keeps all from being installed.
            missing = [name for name in wanted.install if not self.try_to_install(name)]
            if missing:
                names = ", ".join(map(shown_package, missing))
                raise ProgramFailed(f"{failure}, for {names}", failure.code) from None

    def asks_for_reboot(self) -> bool:
        if self.is_apt:
            return False
        arguments = [self.tool, "needs-restarting", "-r"]
        # Without the plug-in, the exit code is the same as for "yes".
        return b"Reboot is required" in process.run(self.tool, arguments, self._variables).tail

    def call(self, tool: str, *arguments: str, title: str = "") -> bytes:
        """Try until it works, fails for good, or has met passing trouble for the whole timeout."""
        if (program := tools.find(tool)) is None:
            raise Failure(f"{tool} is not installed; add it to the image")
        title, deadline, attempt = title or tool, None, 0
        while True:
            attempt += 1
            result = process.run(title, [program, *arguments], self._variables)
            if result.code and attempt == 1 and b"dpkg was interrupted" in result.tail:
                self.call("dpkg", "--force-confdef", "--force-confold", "--configure", "-a")
                continue
            trouble = [
                what for what, sign in _PASSING_TROUBLE.items() if re.search(sign, result.tail)
            ]
            if not (result.code and trouble):
                result.check(f"{title}: ")
                return result.tail
            deadline = deadline or Deadline()
            if not deadline.remaining():
                message = f"{title} gave up on {trouble[0]} after {deadline.seconds:g} s"
                raise _GaveUp(message, result.code)
            log.info(f"{title} is waiting for {trouble[0]}; {deadline.remaining():.0f} s left")
            time.sleep(deadline.cap(min(attempt, _LONGEST_PAUSE)))

    def try_to_install(self, name: str) -> bool:
        try:
            self._install([name])
        except _GaveUp:
            raise
        except ProgramFailed:
            return False
        return True

    def _install(self, names: list[str]) -> None:
        if not self.is_apt:
            names = [re.sub(r"^([\w.+-]+)=(?=\w)", r"\1-", name) for name in names]
        self._do("install", *names)

    def _do(self, verb: str, *names: str) -> bytes:
        options = _APT_OPTIONS if self.is_apt else ("-y",)
        return self.call(self.tool, *options, verb, *names, title=f"{self.tool} {verb}")


class _GaveUp(ProgramFailed):
    pass


def _is_like_debian() -> bool:
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        family = f"{release['ID']} {release.get('ID_LIKE', '')}".split()
        return "debian" in family or "ubuntu" in family
    return False
