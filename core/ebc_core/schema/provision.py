"""`settings.provision`: what ebc-apply makes of a node."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ebc_core.net import options
from ebc_core.schema.base import Closed, matching
from ebc_core.sections.accounts import DefaultUser, Group, Id, Name, User
from ebc_core.sections.system import CaCertificates, HostNames, Hosts, Locale, Ntp, Ssh, Timezone
from ebc_core.settings.tree import InvalidSetting, KeyPath, dotted

# Linux's limits, in bytes.
LONGEST_NAME = 255
LONGEST_PATH = 4095

NodePath = Annotated[
    str,
    matching(
        r"(?=[^\x00-\x1f]{2,4000}$)(?:/+[^/]{1,255})+(?<!/\.)(?<!/\.\.)/?",
        "an absolute path that ends in a name, with no control characters",
    ),
]
Mode = (
    Annotated[int, Meta(ge=0, le=0o7777, description="a mode up to 0o7777, such as 0o644")]
    | Annotated[str, matching(r"0?o?[0-7]{3,4}", 'an octal mode, such as 0o644 or "0644"')]
)
UnitName = Annotated[
    str,
    matching(
        r"[A-Za-z0-9:_.\\-]{1,200}(?:@[A-Za-z0-9:_.\\@-]{0,200})?"
        r"\.(?:service|socket|device|mount|automount|swap|target|path|timer|slice|scope)",
        "a unit name with its type, such as app.service",
    ),
]
DropinName = Annotated[str, matching(r"[^/\x00-\x1f]{1,200}\.conf", "a file name ending in .conf")]
# As bits, these would be sticky or setgid on something that its owner can hardly use.
_DECIMAL = {*range(512, 778), 1777, 2755, 2770, 2775}
Seconds = Annotated[float, Meta(ge=0, le=1e6, description="seconds, from 0 to 1000000")]


class Resource(Closed, frozen=True):
    """Content at an http, https, s3, gs or data URL. The hash covers the decompressed bytes."""

    source: str
    """The URL of the content."""
    hash: str | None = None
    """sha256-HEX or sha512-HEX, of the decompressed bytes."""
    compression: Literal["gzip", ""] = ""
    """With gzip, the content is decompressed."""
    headers: dict[str, str] = {}
    """HTTP headers for the request. They are dropped on a redirect."""

    def for_download(self) -> options.Resource:
        return options.Resource(**msgspec.structs.asdict(self))


class Owned(Closed, frozen=True):
    user: Name | Id | None = None
    """The owner, by name or id. The default is root."""
    group: Name | Id | None = None
    """The group, by name or id. The default is root."""
    overwrite: bool | None = None
    """True erases even a directory that is at the path. False refuses to replace what differs."""


class WithMode(Owned, frozen=True):
    mode: Mode | None = None
    """The permissions in octal, such as 0o644 or "0644"."""

    def __post_init__(self) -> None:
        if self.mode in _DECIMAL:
            raise ValueError(f"the mode is decimal; write 0o{self.mode}")

    def bits(self) -> int | None:
        return int(self.mode.replace("o", ""), 8) if isinstance(self.mode, str) else self.mode


class File(WithMode, frozen=True):
    """Without contents, a file that exists is kept."""

    contents: str | Resource | None = None
    """The text, or `{ source = "URL" }`. Without it, a file that exists is kept."""
    append: list[str | Resource] = []
    """Texts or sources to add at the end. A later run replaces what it added before."""
    defer: bool | Literal["for-owner"] = False
    """Write it after the packages. With for-owner, only if the image lacks its user or group."""
    owns_parents: bool = False
    """The directories that have to be made for the file get its user and group."""
    follows_link: bool = False
    """If the path is a symbolic link, the entry is for the file that it leads to."""
    template: bool = False
    """Replace each {platform.NAME} in the text of `contents` and `append` with that fact."""
    should_exist: bool = True
    """With false, the file, link or empty directory at this path is removed."""


class Directory(WithMode, frozen=True):
    """With `parents`, the parents that have to be made get the same mode and owner."""

    parents: bool = False
    """The directories that have to be made above it get the same mode and owner."""


class Link(Owned, frozen=True, kw_only=True):
    target: Annotated[str, matching(r"[^\x00]{1,4000}", "a path")]
    """The path that the link points to."""
    hard: bool = False
    """Make a hard link, and not a symbolic one."""


class Unit(Closed, frozen=True):
    enabled: bool | None = None
    """True enables the unit, and false disables it. Disabling does not stop it."""
    mask: bool | None = None
    """True keeps the unit from starting at all, and false undoes that."""
    contents: str | None = None
    """The text of the unit file, in /etc/systemd/system."""
    dropins: dict[DropinName, str] = {}
    """The text of each drop-in, by a file name that ends in .conf."""


class Fetch(Closed, frozen=True):
    """How downloads are made. A timeout of 0 is none."""

    http_proxy: str = ""
    """The URL of the proxy for http downloads."""
    https_proxy: str = ""
    """The URL of the proxy for https downloads."""
    no_proxy: list[str] = []
    """Hosts, domains and address ranges to reach without a proxy."""
    ca_certificates: list[str | Resource] = []
    """More CAs to trust for downloads, as PEM text or a source."""
    response_timeout: Seconds = 10
    """Seconds to wait for a reply's headers. 0 is no limit."""
    total_timeout: Seconds = 0
    """Seconds for one whole download. 0 is no limit."""

    def for_download(self) -> options.FetchOptions:
        bundles = [c if isinstance(c, str) else c.for_download() for c in self.ca_certificates]
        return options.FetchOptions(**msgspec.structs.asdict(self) | {"ca_certificates": bundles})


class FallbackNetwork(Closed, frozen=True):
    """As much of `network` as most boots have. The rest is slow to load, and is in `full`."""

    fallback: bool = False
    """Give one link DHCP if nothing else configures any."""


class Provision(Closed, frozen=True):
    files: dict[NodePath, File] = {}
    """Files, by absolute path."""
    directories: dict[NodePath, Directory] = {}
    """Directories, by absolute path."""
    links: dict[NodePath, Link] = {}
    """Symbolic and hard links, by absolute path."""
    units: dict[UnitName, Unit] = {}
    """systemd units, by their whole name, such as app.service."""
    groups: dict[Name, Group] = {}
    """Groups, by name."""
    users: dict[Name, User] = {}
    """Users, by name."""
    default_user: DefaultUser | None = None
    """The account that gets the platform's SSH keys. It takes any key of `users.NAME`."""
    ssh: Ssh | None = None
    """The SSH server's password login and host keys."""
    platform_hostname: bool = False
    """Take the host name from the platform, when no layer sets one."""
    hostname: HostNames | None = None
    """The short and the full host name. `settings.network.hostname` wins over them."""
    hosts: Hosts | None = None
    """Lines for /etc/hosts."""
    timezone: Timezone | None = None
    """A name under /usr/share/zoneinfo, such as Europe/Oslo."""
    locale: Locale | None = None
    """The system's LANG, such as en_US.UTF-8."""
    ca_certificates: CaCertificates | None = None
    """The certificate authorities that the whole system trusts."""
    ntp: Ntp | None = None
    """Where the clock gets its time."""
    grow_root: bool | Literal["partition", "filesystem"] = False
    """Grow the root's partition and file system, or only one of them, into the free space."""
    safe_mode: bool = False
    """After a failed first boot, still give a way in. Only the image's own layers can set this."""
    skip_application_data: bool = False
    """Pass over user data that is meant for an application. Only a drop-in can set this."""
    required_providers: list[str] = []
    """Providers that must give data, such as 40-ec2-imds. Without it, the boot run fails."""
    fetch: Fetch = Fetch()
    """The proxies, CAs and timeouts of downloads."""
    network: FallbackNetwork = FallbackNetwork()

    def mount_points(self) -> list[str]:
        """Those that the disks phase mounts. Only the larger schema has any."""
        return []

    def file_parts(self) -> Iterator[tuple[KeyPath, str | Resource]]:
        for path, file in self.files.items():
            if not file.should_exist:
                continue
            if file.contents is not None:
                yield ("files", path, "contents"), file.contents
            for index, part in enumerate(file.append):
                yield ("files", path, "append", index), part


def place(*path: str | int) -> str:
    return dotted(("settings", "provision", *path))


def invalid(message: str, *paths: KeyPath) -> InvalidSetting:
    """An error about these keys under `settings.provision`."""
    return InvalidSetting(message, *(("settings", "provision", *path) for path in paths))
