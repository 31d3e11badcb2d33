"""Finding and replacing the distribution's own archives in apt's sources."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from ebc_apply.commands import apt_sources
from ebc_apply.commands.apt_sources import Entry
from ebc_core import state
from ebc_core.runtime import node, tools
from ebc_core.runtime.errors import Failure
from ebc_core.sections.packages import Mirror

_IMAGE_SOURCES = (
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d/debian.sources",
    "/etc/apt/sources.list.d/ubuntu.sources",
)
_COMPONENTS = {"main", "contrib", "non-free", "restricted", "universe", "multiverse"}
_POCKETS = ("", "-updates", "-backports", "-proposed", "-security")


class Replacement(NamedTuple):
    url: str
    key_file: str | None


def chosen(given: str | list[Mirror] | None) -> Mirror | None:
    """Return the first mirror that suits this machine's architecture."""
    mirrors = [Mirror(given)] if isinstance(given, str) else given or []
    if any(mirror.arches for mirror in mirrors):
        own = tools.run("dpkg", "--print-architecture").strip()
        mirrors = [mirror for mirror in mirrors if not mirror.arches or own in mirror.arches]
    return next(iter(mirrors), None)


def release() -> str:
    if codename := node.os_release().get("VERSION_CODENAME"):
        return codename
    raise Failure("/etc/os-release has no VERSION_CODENAME; write the release's name instead")


def archives() -> Iterator[Entry]:
    """Yield the entries of the image's sources that are for the distribution's own archives."""
    for text in map(read, _IMAGE_SOURCES):
        yield from filter(_kind, apt_sources.entries(text))


def current() -> dict[str, str]:
    """Return the URLs of the "mirror" and the "security-mirror" that the image's sources name."""
    with suppress(Failure):  # An image that does not name its release has none that we know.
        return {_kind(entry): entry.urls[0] for entry in reversed([*archives()])}
    return {}


def replaced(mirrors: Mapping[str, Replacement]) -> dict[str, str]:
    """Return the new text of each of the image's files that the mirrors, by kind, change."""

    def change(entry: Entry) -> Entry:
        if mirror := mirrors.get(_kind(entry)):
            return entry._replace(urls=(mirror.url,), signed_by=mirror.key_file or entry.signed_by)
        return entry

    if not any(_kind(entry) in mirrors for entry in archives()):
        raise Failure(
            "the image's sources name no archive for packages.apt's mirror to replace; "
            "give the mirror under packages.apt.sources"
        )
    return _edited(change)


def in_place_of_the_images(text: str, mirrors: Mapping[str, Replacement]) -> dict[str, str]:
    """Return the new text of the image's source files, so that `text` is the only source left."""
    keys = {mirror.url: mirror.key_file for mirror in reversed([*mirrors.values()])}
    text = re.sub(r"(?mi)^Signed-By:[ \t]*(\n(?![ \t])|\Z)", "", text)
    text = apt_sources.edited(
        text, lambda old: old._replace(signed_by=old.signed_by or keys.get(old.urls[0]) or "")
    )
    stanzas = next(filter(state.exists, _IMAGE_SOURCES[1:]), _IMAGE_SOURCES[1])
    texts = {name: apt_sources.commented_out(read(name)) for name in _IMAGE_SOURCES if read(name)}
    return texts | {stanzas if apt_sources.is_deb822(text) else _IMAGE_SOURCES[0]: f"{text}\n"}


def without_suites(suites: Collection[str]) -> dict[str, str]:
    """Return the new text of each of the image's files that has one of these suites."""

    def change(entry: Entry) -> Entry:
        return entry._replace(suites=tuple(name for name in entry.suites if name not in suites))

    return _edited(change)


def _edited(change: Callable[[Entry], Entry]) -> dict[str, str]:
    texts = {name: apt_sources.edited(read(name), change) for name in _IMAGE_SOURCES}
    return {name: text for name, text in texts.items() if text != read(name)}


def _kind(entry: Entry) -> str:
    """Return the setting that replaces this entry, or "" if it is not the distribution's."""
    suite = entry.suites[0]
    if _COMPONENTS.isdisjoint(entry.components) or suite not in (release() + p for p in _POCKETS):
        return ""
    return "security-mirror" if suite.endswith("-security") else "mirror"


def read(name: str) -> str:
    """Return the text of a file of the node, or "" if it is absent."""
    if not state.exists(name):
        return ""
    with open(node.path(name), encoding="utf-8", errors="surrogateescape") as file:
        return file.read()
