"""`provision.commands`, the script folders, and the final reboot."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta

from ebc_core.schema.base import Closed, matching
from ebc_core.schema.provision import Provision
from ebc_core.sections.fetch import Resource, check_sources
from ebc_core.settings.tree import KeyPath

PHASE = "commands"
ENTRIES = ("commands",)

_LONGEST_ARGUMENT = 128 * 1024 - 1  # Linux's limit, in bytes.

CommandName = Annotated[
    str, matching(r"[^/\x00-\x1f\x7f]{1,200}", "a name of up to 200 characters, without a slash")
]
Argument = Annotated[str, matching(r"[^\x00]*", "text without a NUL character")]
OnFailure = Literal["stop", "continue"]
Package = Annotated[
    str,
    matching(
        r"[^-\x00-\x20\x7f][^\x00-\x1f\x7f]{0,1000}",
        "one package, such as nginx or nginx=1.24.0-1, that does not start with - or a space",
    ),
]


class Command(Closed, frozen=True):
    """A program, a script, or packages. Commands run as root, in the order of their names."""

    run: list[Argument] | None = None
    """A program and its arguments. No shell reads them."""
    script: str | Resource | None = None
    """A script. Without a `#!` line, /bin/sh runs it."""
    arguments: list[Argument] = []
    """Arguments for the script."""
    install: list[Package] | None = None
    """Packages to install at this point. Of `NAME|OTHER`, the first that is available counts."""
    unless: Argument = ""
    """Do nothing if this program, by name or path, is installed."""
    when: Literal["early", "commands"] = "commands"
    """The phase in which it runs."""
    before: Literal["repositories", "packages", "deferred-files", "script-folders"] | None = None
    """Run it ahead of this step of the commands phase."""
    every_boot: bool = False
    """Run it at every boot, not only once."""
    on_failure: OnFailure = "stop"
    """Whether what follows still runs after a failure. `status` fails either way."""

    def __post_init__(self) -> None:
        if [self.run, self.script, self.install or None].count(None) != 2:
            raise ValueError("give either run or script, or else install")
        if self.arguments and self.script is None:
            raise ValueError("arguments are for a script")
        if self.when == "early" and (self.install or self.before):
            raise ValueError("an early command cannot have install or before")
        if self.run is not None and not (self.run and self.run[0]):
            raise ValueError("run must start with a program")
        if any(len(word.encode(errors="replace")) > _LONGEST_ARGUMENT for word in self.run or ()):
            raise ValueError("an argument in run is over Linux's limit of 128 KiB; use script")


class Power(Closed, frozen=True):
    """A reboot or a shutdown after the last command. It happens once."""

    mode: Literal["reboot", "poweroff", "halt"]
    """What to do."""
    delay: Annotated[int, Meta(ge=0, le=525600, description="minutes, from 0 to 525600")] = 0
    """Minutes to wait first."""
    message: Argument = ""
    """What users who are logged in are told."""
    condition: bool | Argument | list[Argument] = True
    """A shell line, or a program with arguments, that must succeed. Otherwise the action is called
    off for good."""

    def __post_init__(self) -> None:
        if self.condition == []:
            raise ValueError("condition must start with a program")


class Keys(Closed, frozen=True):
    commands: dict[CommandName, Command] = {}
    """Commands, run in the order of their names. Each has one of `run`, `script` and `install`."""
    power: Power | None = None
    """A reboot or a shutdown, once, after the last command."""
    script_folders: bool = False
    """Run the executables in /var/lib/cloud/scripts/per-once, per-boot and per-instance, unless
    cloud-init is enabled."""


def sources(provision: Provision) -> Iterator[tuple[KeyPath, str | Resource | None]]:
    """Yield each script, which may be at a URL, with its path under `provision`."""
    return ((("commands", name, "script"), x.script) for name, x in provision.commands.items())


def check(provision: Provision) -> None:
    check_sources(sources(provision))
