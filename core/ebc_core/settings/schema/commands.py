"""Commands, packages and the final reboot: what the `early` and `commands` phases act on."""

from typing import Annotated, Literal

from msgspec import Meta

from ebc_core.settings.schema.base import Closed, Line, matching
from ebc_core.settings.schema.provision import Resource, invalid, place
from ebc_core.settings.schema.provision_checks import check_sources

_LONGEST_ARGUMENT = 128 * 1024 - 1  # Linux's limit, in bytes.

CommandName = Annotated[
    str, matching(r"[^/\x00-\x1f\x7f]{1,200}", "a name of up to 200 characters, without a slash")
]
Argument = Annotated[str, matching(r"[^\x00]*", "text without a NUL character")]
Package = Annotated[
    str,
    matching(
        r"[^-\x00-\x20\x7f][^\x00-\x1f\x7f]{0,1000}",
        "one package, such as nginx or nginx=1.24.0-1, that does not start with - or a space",
    ),
]
RepositoryName = Annotated[
    str, matching(r"(?a:\w[\w.:+-]{0,199})", "a name of letters, digits, dots, _ and -")
]
Url = Annotated[
    str, matching(r"[a-z][a-z0-9+]*:[^\x00-\x20\x7f\"]+", "a URL without spaces or quotes")
]
KeyId = Annotated[
    str,
    matching(
        r"(?:0[xX])?(?:[0-9A-Fa-f] {0,2}){8,64}", "a key's fingerprint or id, in hexadecimal digits"
    ),
]
OptionName = Annotated[str, matching(r"(?a:\w[\w.-]*)", "a dnf option, such as baseurl")]
OnFailure = Literal["stop", "continue"]


class Command(Closed, frozen=True):
    """A program or a script. Commands run as root, in the order of their names."""

    run: list[Argument] | None = None
    """A program and its arguments; no shell."""
    script: str | Resource | None = None
    """A script, as text or at a URL. Without a #! line, /bin/sh runs it."""
    when: Literal["early", "commands"] = "commands"
    """early: before disks and files. commands: after packages, with the network online."""
    every_boot: bool = False
    """Run it at every boot, not only once."""
    on_failure: OnFailure = "stop"
    """Whether what follows still runs after a failure. `status` fails either way."""

    def __post_init__(self) -> None:
        if (self.run is None) == (self.script is None):
            raise ValueError("give either run or script")
        if self.run is not None and not (self.run and self.run[0]):
            raise ValueError("run must start with a program")
        if any(len(word.encode(errors="replace")) > _LONGEST_ARGUMENT for word in self.run or ()):
            raise ValueError("an argument in run is over Linux's limit of 128 KiB; use script")


class AptSource(Closed, frozen=True):
    """A file in /etc/apt/sources.list.d, a signing key, or both."""

    source: str | None = None
    """Lines of sources.list, deb822 or ppa:OWNER/NAME. $RELEASE, $MIRROR, $KEY_FILE."""
    key: str | Resource | None = None
    """The signing key, as text or at a URL."""
    key_id: KeyId | None = None
    """A key to get from the keyserver, if no key."""
    keyserver: Line = "keyserver.ubuntu.com"
    """A host name, or an hkp, hkps, http or https URL."""
    filename: RepositoryName | None = None
    """The file's name, if not the entry's. Entries may share one."""

    def __post_init__(self) -> None:
        if not (self.source or self.key or self.key_id):
            raise ValueError("give a source, a key or a key-id")
        if isinstance(self.key, str) and "-----BEGIN PGP PUBLIC KEY BLOCK-----" not in self.key:
            raise ValueError('key must be an armoured PGP public key, or { source = "URL" }')


class Apt(Closed, frozen=True):
    """What applies only where apt is the package manager."""

    sources: dict[RepositoryName, AptSource] = {}
    """Repositories, by name."""
    conf: str = ""
    """Text for a file in /etc/apt/apt.conf.d."""
    http_proxy: Url | None = None
    """The proxy for http repositories."""
    https_proxy: Url | None = None
    """The proxy for https repositories."""
    mirror: Url | None = None
    """Replaces the distribution's archive."""
    security_mirror: Url | None = None
    """Replaces its security archive."""


class Dnf(Closed, frozen=True):
    """What applies only where dnf or yum is the package manager."""

    repos: dict[RepositoryName, dict[OptionName, Line | int | bool | list[Line]]] = {}
    """Repositories by id, each with dnf's own options, for /etc/yum.repos.d/ID.repo."""


class Packages(Closed, frozen=True):
    """Repositories and packages. They come first in the commands phase."""

    install: list[Package] = []
    """Packages, each as NAME or NAME=VERSION."""
    update: bool = False
    """Refresh the index, even with nothing to install."""
    upgrade: bool = False
    """Upgrade every installed package first."""
    reboot_if_required: bool = False
    """If the packages ask for a reboot, reboot once, before the commands."""
    on_failure: OnFailure = "stop"
    """Whether what follows still runs after a failure. `status` fails either way."""
    apt: Apt = Apt()
    """Repositories, mirrors and options for apt."""
    dnf: Dnf = Dnf()
    """Repositories for dnf."""


class Power(Closed, frozen=True):
    """A reboot or a shutdown after the last command. It happens once."""

    mode: Literal["reboot", "poweroff", "halt"]
    """What to do."""
    delay: Annotated[int, Meta(ge=0, le=525600, description="minutes, from 0 to 525600")] = 0
    """Minutes to wait first."""
    message: Argument = ""
    """What users who are logged in are told."""
    condition: bool | Argument | list[Argument] = True
    """false, or a shell line or a program with arguments that must exit with 0."""

    def __post_init__(self) -> None:
        if self.condition == []:
            raise ValueError("condition must start with a program")


def check(commands: dict[str, Command], packages: Packages) -> None:
    """The rules that need more than a type."""
    parts = [
        *((("commands", name, "script"), command.script) for name, command in commands.items()),
        *(
            (("packages", "apt", "sources", name, "key"), source.key)
            for name, source in packages.apt.sources.items()
        ),
    ]
    check_sources(parts)
    for name, options in packages.dnf.repos.items():
        if not options.keys() & {"baseurl", "metalink", "mirrorlist"}:
            path = ("packages", "dnf", "repos", name)
            raise invalid(f"{place(*path)} needs a baseurl, a metalink or a mirrorlist", path)
