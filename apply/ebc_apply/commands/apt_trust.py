"""Deciding what an apt key with no source is trusted for.

apt says which sources lack which key. Those get a signed-by. A key that may be for a source which
comes later has to be trusted for every source that names no key.
"""

import glob
import re
from collections.abc import Callable

from ebc_apply.commands import apt_mirrors, apt_sources, repositories, signing_keys
from ebc_apply.commands.apt_sources import Entry
from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.schema.provision import Provision, place

# As apt reports it, with gpgv and with sqv.
_UNVERIFIED = re.compile(r"(?:GPG error|verification failed): (\S+) (\S+) (?:In)?Release: (.*)")
_ADDS_SOURCES = re.compile(r"apt-repository|apt-add-repo|sources\.list|trusted\.gpg\.d")
_Archive = tuple[str, str]  # A URL and a suite.


def settle(given: Provision, update: Callable[[], bytes]) -> None:
    """Trust each key that has no source. `update` returns what `apt-get update` says."""
    entries = given.packages.apt.sources.items()
    paths = {name: repositories.key_path(name) for name, entry in entries if not entry.source}
    if not (paths := {name: path for name, path in paths.items() if state.exists(path)}):
        return
    keyrings = {path: _read(path) for path in paths.values()}
    is_open = _may_add_sources(given)
    needed = {} if is_open else _needed(update().decode(errors="replace"), keyrings)
    named = set() if is_open else _name_keys(needed)
    for name, path in paths.items():
        if path not in named or any(path in each for each in needed.values()):
            where = place("packages", "apt", "sources", name)
            log.info(f"{where} has no source, so it is trusted for all that name no key")
            repositories.write(path.replace("/keyrings/", "/trusted.gpg.d/"), keyrings[path], 0o644)


def _read(path: str) -> bytes:
    with open(node.path(path), "rb") as file:
        return file.read()


def _may_add_sources(given: Provision) -> bool:
    texts: list[object] = [*given.files, *(file.contents for file in given.files.values())]
    texts += [" ".join(each.run) if each.run else each.script for each in given.commands.values()]
    return any(isinstance(text, str) and _ADDS_SOURCES.search(text) for text in texts)


def _needed(output: str, keyrings: dict[str, bytes]) -> dict[_Archive, set[str]]:
    """Return the keyrings that each archive lacks."""
    needed: dict[_Archive, set[str]] = {}
    for url, suite, reason in _UNVERIFIED.findall(output):
        ids = tuple(re.findall("[0-9a-f]{16,}", reason.lower()))
        for path, keyring in keyrings.items():
            if any(each.endswith(ids) for each in signing_keys.fingerprints(keyring)):
                needed.setdefault(_archive(url, suite), set()).add(path)
    return needed


def _archive(url: str, suite: str) -> _Archive:
    return re.sub("//[^/]*@", "//", url).rstrip("/"), suite


def _name_keys(needed: dict[_Archive, set[str]]) -> set[str]:
    """Give the entries their keyrings, and return all that the sources now name.

    Each archive that has been served is taken out of `needed`.
    """
    named, served = set[str](), set[_Archive]()

    def signed(entry: Entry) -> Entry:
        archives = {_archive(url, suite) for url in entry.urls for suite in entry.suites}
        if not entry.signed_by and archives <= needed.keys():
            served.update(archives)
            keys = {path for each in archives for path in needed[each]}
            entry = entry._replace(signed_by=",".join(sorted(keys)))
        named.update(entry.signed_by.replace(",", " ").split())
        return entry

    found = glob.glob("etc/apt/sources.list.d/*", root_dir=node.root())
    names = (f"/{name}" for name in found if name.endswith((".list", ".sources")))
    for name in ("/etc/apt/sources.list", *names):
        if (text := apt_sources.edited(old := apt_mirrors.read(name), signed)) != old:
            repositories.write_text(name, text)
    for archive in served:
        del needed[archive]
    return named
