"""`provision.files`, `provision.directories` and `provision.links`."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta

from ebc_core.runtime.errors import Failure
from ebc_core.schema.base import Closed, Id, Name, matching
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.sections import file_rules
from ebc_core.sections.fetch import Resource, check_sources
from ebc_core.sections.units import UnitName
from ebc_core.settings import platform
from ebc_core.settings.tree import KeyPath

PHASE = "files"
ENTRIES = ("files", "directories", "links")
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


# As bits, these would be sticky or setgid on something that its owner can hardly use.
_DECIMAL = {*range(512, 778), 1777, 2755, 2770, 2775}


class Owned(Closed, frozen=True):
    user: Name | Id | None = None
    """The owner, by name or id. For something new, the default is root."""
    group: Name | Id | None = None
    """The group, in the same way."""
    overwrite: bool | None = None
    """True erases even a directory that is at the path, with its contents. False refuses to replace
    what differs."""


class WithMode(Owned, frozen=True):
    mode: Mode | None = None
    """The permissions, such as 0o640 or "0640". The default is 0644 for a new file and 0755 for a
    new directory."""

    def __post_init__(self) -> None:
        if self.mode in _DECIMAL:
            raise ValueError(f"the mode is decimal; write 0o{self.mode}")

    def bits(self) -> int | None:
        return int(self.mode.replace("o", ""), 8) if isinstance(self.mode, str) else self.mode


class Download(Resource, frozen=True):
    """A source, which may also be file:///PATH, and what to write if it cannot be read."""

    fallback: str | Resource | None = None
    """The text, or a data URL's source, to write if the download fails or stalls for 30 s."""


class File(WithMode, frozen=True):
    """Without contents, a file that exists is kept."""

    contents: str | Download | None = None
    """The file's content. Without it, a file that exists is kept. Here a source may also be
    `file:///PATH`."""
    append: list[str | Download] = []
    """Content to add at the end. A later run replaces what it added before."""
    defer: bool | Literal["for-owner"] = False
    """Write it after the packages. With for-owner, only if its user or group is missing until
    then."""
    owns_parents: bool = False
    """New parent directories get the file's user and group."""
    follows_link: bool | Literal["auto"] = False
    """Write through a symbolic link at the path. With auto, not if it leads into a system folder
    such as /run or /usr."""
    template: bool = False
    """Replace each {platform.NAME} in the text with that fact, unescaped. A missing fact is an
    error."""
    should_exist: bool = True
    """With false, the file, link or empty directory at this path is removed."""
    restarts: list[UnitName] = []
    """The units to restart, if they are running, after this file has changed."""


class Directory(WithMode, frozen=True):
    """With `parents`, the parents that have to be made get the same mode and owner."""

    parents: bool = False
    """New parent directories get the same mode and owner."""


class Link(Owned, frozen=True, kw_only=True):
    target: Annotated[str, matching(r"[^\x00]{1,4000}", "a path")]
    """The path that the link points to."""
    hard: bool = False
    """Make a hard link, and not a symbolic one."""


class Keys(Closed, frozen=True):
    files: dict[NodePath, File] = {}
    """Files, by absolute path."""
    directories: dict[NodePath, Directory] = {}
    """Directories, by absolute path."""
    links: dict[NodePath, Link] = {}
    """Symbolic and hard links, by absolute path."""


def sources(provision: Provision) -> Iterator[tuple[KeyPath, str | Resource]]:
    """Yield each text or source that goes into a file, with its path under `provision`."""
    for path, file in provision.files.items():
        if not file.should_exist:
            continue
        if file.contents is not None:
            yield ("files", path, "contents"), file.contents
        for index, part in enumerate(file.append):
            yield ("files", path, "append", index), part


def check(provision: Provision) -> None:
    file_rules.check(provision)
    _check_templates(provision)
    check_sources(each for each in sources(provision) if not _is_local_file(each[1]))
    check_sources(_fallbacks(provision))


def _is_local_file(part: str | Resource) -> bool:
    if isinstance(part, str):
        return False
    from ebc_core.net import resource  # It loads the URL parser, which is slow.

    return resource.is_local_file(part.source)


def _fallbacks(provision: Provision) -> Iterator[tuple[KeyPath, Resource]]:
    for path, part in sources(provision):
        if isinstance(part, Download) and part.fallback is not None and part.is_secret():
            reason = "is a secret, which a fallback would replace in an outage; remove the fallback"
            raise invalid(f"{place(*path)} {reason}, or a cloud-config's `content`", path)
        if isinstance(part, Download) and isinstance(part.fallback, Resource):
            key = (*path, "fallback")
            if not part.fallback.source.startswith("data:"):
                raise invalid(f"{place(*key)} must be text, or have a data URL as its source", key)
            yield key, part.fallback


def _check_templates(provision: Provision) -> None:
    for path, part in sources(provision):
        if provision.files[str(path[1])].template:
            try:
                if not isinstance(part, str):
                    raise Failure("a template must be given as text, and not as a source")
                platform.check_template(part)
            except Failure as failure:
                raise invalid(f"{place(*path)}: {failure}", path) from None
