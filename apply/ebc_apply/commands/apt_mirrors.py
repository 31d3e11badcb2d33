"""Finding and replacing the distribution's own archives in apt's sources."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ebc_core.runtime import files, node, state
from ebc_core.runtime.errors import Failure

_IMAGE_SOURCES = (
    "/etc/apt/sources.list",
    "/etc/apt/sources.list.d/debian.sources",
    "/etc/apt/sources.list.d/ubuntu.sources",
)
_LINE = re.compile(r"(?m)^[ \t]*deb(?:-src)?[ \t]+(?:\[.*?\][ \t]+)?(\S+)[ \t]+(\S+)[ \t]+(.*)")
_STANZA = re.compile(r"(?m)(?:^.+\n?)+")
_COMPONENTS = {"main", "contrib", "non-free", "restricted", "universe", "multiverse"}
_POCKETS = ("", "-updates", "-backports", "-proposed", "-security")


class _Archive(NamedTuple):
    start: int  # Where its URL is in the text.
    end: int
    is_security: bool


def release() -> str:
    for name in filter(state.exists, ("/etc/os-release", "/usr/lib/os-release")):
        if found := re.search(r"(?m)^VERSION_CODENAME=[\"']?([\w.-]+)", _read(name)):
            return found[1]
    raise Failure("/etc/os-release has no VERSION_CODENAME; write the release's name instead")


def current(security: bool) -> str:
    for text in map(_read, filter(state.exists, _IMAGE_SOURCES)):
        for archive in _archives(text):
            if archive.is_security == security:
                return text[archive.start : archive.end].split()[0]
    raise Failure("the image's sources name no such mirror; write its URL instead")


def replace(mirror: str | None, security_mirror: str | None) -> None:
    replaced = False
    for name in filter(state.exists, _IMAGE_SOURCES):
        text = _read(name)
        for archive in sorted(_archives(text), reverse=True):
            if url := security_mirror if archive.is_security else mirror:
                text, replaced = text[: archive.start] + url + text[archive.end :], True
        if text != _read(name):
            path = node.path(name)
            files.write(path, text.encode(errors="surrogateescape"), os.stat(path).st_mode & 0o777)
    if not replaced:
        raise Failure(
            "the image's sources name no archive for packages.apt's mirror to replace; "
            "give the mirror under packages.apt.sources"
        )


def _archives(text: str) -> Iterator[_Archive]:
    entries = [(line.span(1), line[2], line[3]) for line in _LINE.finditer(text)]
    for stanza in _STANZA.finditer(text):
        uris, suites, components = (
            re.compile(rf"(?mi)^{field}:[ \t]*(\S.*)").search(text, *stanza.span())
            for field in ("URIs", "Suites", "Components")
        )
        if uris and suites and components:
            entries.append((uris.span(1), suites[1].split()[0], components[1]))
    own_suites = [release() + pocket for pocket in _POCKETS]
    for span, suite, parts in entries:
        if suite in own_suites and _COMPONENTS.intersection(parts.split()):
            yield _Archive(*span, suite.endswith("-security"))


def _read(name: str) -> str:
    with open(node.path(name), encoding="utf-8", errors="surrogateescape") as file:
        return file.read()
