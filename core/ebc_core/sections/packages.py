"""`provision.packages`: repositories, and packages to install."""

import re
from collections.abc import Iterator
from typing import Annotated

from ebc_core.schema.base import Closed, Line, matching
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.sections.commands import OnFailure, Package
from ebc_core.sections.fetch import Resource, check_sources
from ebc_core.settings.tree import KeyPath

PHASE = "commands"
SETS = ("packages.install",)
ENTRIES = ("packages.apt.sources", "packages.dnf.repos")

_SHORTEST_KEY_ID = 16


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


class Signed(Closed, frozen=True, kw_only=True):
    """The key that signs a repository of apt."""

    key: str | Resource | None = None
    """The signing key, as armoured text."""
    key_id: KeyId | None = None
    """In place of `key`, the fingerprint of a key to get from the keyserver."""
    keyserver: Line = "keyserver.ubuntu.com"
    """A host name, an hkp, hkps, http or https URL, or the URL of the key itself."""

    def __post_init__(self) -> None:
        if isinstance(self.key, str) and "-----BEGIN PGP PUBLIC KEY BLOCK-----" not in self.key:
            raise ValueError('key must be an armoured PGP public key, or { source = "URL" }')

    def key_digits(self) -> str:
        """Return the id of the key that the keyserver is asked for, or "" if it is not asked."""
        given = "" if self.key else self.key_id or ""
        return given.replace(" ", "").lower().removeprefix("0x")

    def keyserver_url(self) -> str:
        """Return the URL at which the keyserver has the key."""
        scheme, _, rest = self.keyserver.strip().rpartition("://")
        scheme, (host, _, path) = scheme.lower(), rest.partition("/")
        if scheme == "hkp" or (not scheme and host.endswith((":80", ":11371"))):
            base = f"http://{host}" if re.search(r":\d+$", host) else f"http://{host}:11371"
        else:
            base = f"{'https' if scheme in ('', 'hkps') else scheme}://{host}"
        if path.strip("/") in ("", "pks/lookup"):
            path = f"pks/lookup?op=get&options=mr&search=0x{self.key_digits()}"
        return f"{base}/{path}"


class AptSource(Signed, frozen=True):
    """A file in /etc/apt/sources.list.d, a signing key, or both."""

    source: str | None = None
    """Lines of sources.list, a deb822 stanza, or `ppa:OWNER/NAME`. `$RELEASE`, `$MIRROR` (or
    `$PRIMARY`), `$SECURITY` and `$KEY_FILE` are filled in."""
    filename: RepositoryName | None = None
    """The file in /etc/apt/sources.list.d, if not the entry's name. Entries may share one."""
    append: bool = False
    """Keep what the file holds already, and add the source after it."""

    def __post_init__(self) -> None:
        if not (self.source or self.key or self.key_id):
            raise ValueError("give a source, a key or a key-id")
        super().__post_init__()


class Mirror(Signed, frozen=True):
    """A mirror that has its own key, or serves only some architectures."""

    url: Url
    """The mirror's address."""
    arches: list[Line] = []
    """The architectures that use it, by dpkg's names, such as arm64. The default is all."""


class Apt(Closed, frozen=True):
    """What applies only where apt is the package manager."""

    sources: dict[RepositoryName, AptSource] = {}
    """Repositories, by name."""
    conf: str = ""
    """Text for /etc/apt/apt.conf.d/94early-boot-config."""
    http_proxy: Url | None = None
    """The proxy for http repositories."""
    https_proxy: Url | None = None
    """The proxy for https repositories."""
    mirror: Url | list[Mirror] | None = None
    """A URL that replaces the distribution's archive. Of a list, the first that suits the
    architecture does."""
    security_mirror: Url | list[Mirror] | None = None
    """Replaces its security archive, in the same way."""
    sources_list: str = ""
    """Takes the place of the image's own sources. It is written like a source."""
    disable_suites: list[Line] = []
    """Suites to turn off in the image's own sources, such as `$RELEASE-backports`."""

    def signed(self) -> Iterator[tuple[KeyPath, Signed]]:
        """Yield each entry that may have a key, with its path under `provision`."""
        for name, source in self.sources.items():
            yield ("packages", "apt", "sources", name), source
        for name, mirrors in (("mirror", self.mirror), ("security-mirror", self.security_mirror)):
            for index, mirror in enumerate(mirrors if isinstance(mirrors, list) else ()):
                yield ("packages", "apt", name, index), mirror


class Dnf(Closed, frozen=True):
    """What applies only where dnf or yum is the package manager."""

    repos: dict[RepositoryName, dict[OptionName, Line | int | bool | list[Line]]] = {}
    """dnf's own options by repository, for /etc/yum.repos.d/ID.repo."""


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


class Keys(Closed, frozen=True):
    packages: Packages = Packages()
    """Package repositories, and packages to install."""


def sources(provision: Provision) -> Iterator[tuple[KeyPath, str | Resource | None]]:
    """Yield each key that may be at a URL, with its path under `provision`."""
    return (((*path, "key"), entry.key) for path, entry in provision.packages.apt.signed())


def check(provision: Provision) -> None:
    check_sources(sources(provision))
    for name, given in provision.packages.dnf.repos.items():
        if not given.keys() & {"baseurl", "metalink", "mirrorlist"}:
            path = ("packages", "dnf", "repos", name)
            raise invalid(f"{place(*path)} needs a baseurl, a metalink or a mirrorlist", path)


def check_new(provision: Provision) -> None:
    """Refuse a key id that is short enough to forge, unless its source uses only https."""
    for path, entry in provision.packages.apt.signed():
        source = entry.source if isinstance(entry, AptSource) else None
        ways = set(
            re.findall(r"(?<![^\s\]])([\w+]+):\S|\$\{?(?:MIRROR|PRIMARY|SECURITY)", source or "")
        )
        if 0 < len(entry.key_digits()) < _SHORTEST_KEY_ID and ways != {"https"}:
            raise invalid(
                f"{place(*path, 'key-id')} is so short that anyone can make a key with that id; "
                "give the whole fingerprint, which `gpg --show-keys` prints",
                path,
            )
