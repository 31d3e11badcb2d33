"""The commands and scripts that the user gives, as steps."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from functools import partial

from ebc_apply.job import Action, Interrupted, Job
from ebc_apply.steps import process, runner
from ebc_apply.steps.runner import Step
from ebc_core import state
from ebc_core.runtime import cloud_init, files, log, node, systemd, tools
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.sections.commands import Command
from ebc_core.sections.fetch import Fetch, Resource
from ebc_core.state import command_records
from ebc_core.state.phases import COMMANDS, EARLY, SCRIPT_FOLDERS, Phase

_LONGEST_FIRST_LINE = 4096
# A boothook asks so for its includes to be read, which a boot does by itself. The command would
# wait for a unit that is ordered after this very phase.
_RESTART_OF_CLOUD_INIT = (
    rb"(?m)^([ \t]*+)(?:/usr/bin/|/bin/)?systemctl restart "
    rb"cloud-init(?:-network)?(?:\.service)?[ \t]*$"
)
_REBOOT = re.compile(
    rb"(?<![\w.-])(?:reboot|shutdown|poweroff|halt|kexec|(?:tel)?init[ \t]+[06])(?![\w./-])"
)
_Installer = Callable[[list[str]], None]


def from_settings(
    job: Job, phase: Phase, before: str | None = None, install: _Installer | None = None
) -> Iterator[Step]:
    """Yield the commands that come ahead of the step `before`, or else the ordinary ones."""
    for name, command in sorted(job.settings.provision.commands.items()):
        if command.when == phase.name and command.before == before:
            title = f"command {name}"
            yield Step(
                title,
                _content(command),
                _plan(title, command),
                partial(_take, job, phase, title, command, install),
                command.on_failure,
                command.every_boot,
                is_safe_to_repeat=bool(command.install),
                key=("commands", name),
            )


def from_script_folders(job: Job) -> Iterator[Step]:
    """Yield the scripts in cloud-init's folders, unless cloud-init is enabled and runs them."""
    if not job.settings.provision.script_folders or cloud_init.is_enabled():
        return
    for kind in ("per-once", "per-boot", "per-instance"):
        folder = f"{SCRIPT_FOLDERS}/{kind}"
        for name in sorted(os.listdir(node.path(folder))) if state.exists(folder) else ():
            path = node.path(f"{folder}/{name}")
            title = f"script {kind}/{os.fsencode(name).decode(errors='backslashreplace')}"
            if not (os.path.isfile(path) and os.stat(path).st_mode & 0o111):
                log.warn(f"{title} is not an executable file, so it is not run")
                continue
            with open(path, "rb") as file:
                script = file.read()
            take = partial(_run, job, COMMANDS, title, _interpreted(script, path), script)
            yield Step(
                title,
                script,
                [Action("run", title)],
                take,
                "continue",
                kind == "per-boot",
                is_once_on_a_disk=kind == "per-once",
                key=("files", f"{folder}/{name}"),
            )


def read(given: str | Resource, fetch: Fetch) -> bytes:
    if isinstance(given, str):
        return given.encode()
    from ebc_core.net import resource

    if resource.is_inline(given.source):
        return resource.inline(given.for_download(), Budget())
    from ebc_core.net.client import Client  # The HTTP client is slow to load.

    return Client(fetch.for_download()).read(given.for_download(), Budget(), Deadline())


def _content(command: Command) -> object:
    """A script at a URL is known by its hash if it has one, since a signed URL changes."""
    if isinstance(command.script, Resource):
        content: object = command.script.hash or command.script.source
    else:
        content = command.run or command.install or command.script
    return (content, command.arguments) if command.arguments else content


def shown_package(package: str) -> str:
    """Return a package's name for a report. dnf also takes a URL, which may hold a secret."""
    return "at a URL" if "://" in package else package


def _plan(title: str, command: Command) -> list[Action]:
    unless = f", unless {command.unless} is there" if command.unless else ""
    names = map(shown_package, command.install or ())
    return [Action("install", f"package {name}{unless}") for name in names] or [
        Action("run", title)
    ]


def _take(
    job: Job, phase: Phase, title: str, command: Command, install: _Installer | None
) -> list[Action] | None:
    if command.unless and tools.find(command.unless):
        return []
    if command.install and install:
        install(command.install)
    else:
        _run_command(job, phase, title, command)
    return None


def _run_command(job: Job, phase: Phase, title: str, command: Command) -> None:
    if command.script is None:
        arguments = command.run or []
        _run(job, phase, title, arguments, " ".join(arguments).encode(errors="replace"))
        return
    script = _tidied(read(command.script, job.settings.provision.fetch))
    if phase == EARLY and not script.startswith(b"\x7fELF"):
        script = re.sub(_RESTART_OF_CLOUD_INIT, rb"\1true", script)
    path = f"{command_records.folder(phase)}/script"
    files.write(path, script, 0o700)
    try:
        _run(job, phase, title, [*_interpreted(script, path), *command.arguments], script)
    finally:
        files.remove(path)


def _run(job: Job, phase: Phase, title: str, arguments: list[str], text: bytes) -> None:
    limit = node.timeout() if phase == EARLY else None
    try:
        result = process.run(title, arguments, runner.variables(job, phase), limit)
    except Interrupted as stop:
        # systemd does not say who asked for a shutdown, so the command's own text must.
        if _REBOOT.search(re.sub(rb"(?m)(?:^|[ \t])#.*", b"", text)) and systemd.is_shutting_down():
            raise runner.Rebooted(str(stop)) from None
        raise
    if systemd.is_shutting_down():  # The next command would only be cut off.
        state.mark(state.REBOOT_PENDING)
    result.check()


def _tidied(script: bytes) -> bytes:
    """Undo what editors add: a byte order mark, space before #!, and Windows line ends."""
    script = script.removeprefix(codecs.BOM_UTF8)
    if script.lstrip().startswith(b"#!"):
        script = script.lstrip()
    is_from_windows = script.partition(b"\n")[0].endswith(b"\r") and b"\0" not in script
    return script.replace(b"\r\n", b"\n") if is_from_windows else script


def _interpreted(script: bytes, path: str) -> list[str]:
    """We start the interpreter, as the kernel would, so that /var may be mounted noexec."""
    if script.startswith(b"\x7fELF"):
        return [path]
    line = script[:_LONGEST_FIRST_LINE].partition(b"\n")[0].partition(b"\0")[0]
    words = line[2:].strip().split(maxsplit=1) if line.startswith(b"#!") else []
    return [*map(os.fsdecode, words or [b"/bin/sh"]), path]
