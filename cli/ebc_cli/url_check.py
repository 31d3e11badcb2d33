"""The URLs that a node would download: which are unprotected, and for `--fetch` which fail."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ebc_core.net import resource
from ebc_core.net.client import Client
from ebc_core.runtime import log, report
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision, invalid, place
from ebc_core.sections.packages import Packages
from ebc_core.settings.tree import InvalidSetting, KeyPath
from ebc_core.userdata import unverified

_AT_ONCE = 16
_REPLACEABLE = "comes over plain http, so anyone on the network can replace it; use https"


def unprotected(provision: Provision) -> Iterator[tuple[KeyPath, str]]:
    """Yield each setting that takes code or keys over plain http, with what to say of it."""
    for path, part in unverified.remote_sources(provision).items():
        if resource.is_plain_http(part.source) and path[0] == "luks":
            yield path, "comes over plain http, so anyone on the network can read it; use https"
        elif resource.is_plain_http(part.source) and not part.hash:
            yield path, f"{_REPLACEABLE}, or give a hash"
    accounts = [(("users", name), user) for name, user in provision.users.items()]
    for owner, account in (*accounts, (("default-user",), provision.default_user)):
        if account and any(map(resource.is_plain_http, account.ssh_import_ids)):
            yield (*owner, "ssh-import-ids"), _REPLACEABLE
    yield from _unprotected_packages(provision.packages)


def _unprotected_packages(packages: Packages) -> Iterator[tuple[KeyPath, str]]:
    if any(map(resource.is_plain_http, packages.install)):
        yield ("packages", "install"), f"has a package that {_REPLACEABLE}"
    for path, entry in packages.apt.signed():
        is_partial = 0 < len(entry.key_digits()) < unverified.FINGERPRINT_DIGITS
        if is_partial and resource.is_plain_http(entry.keyserver_url()):
            yield (*path, "key-id"), f"{_REPLACEABLE}, or give the whole fingerprint"
    for name, source in packages.apt.sources.items():
        text = source.source or ""
        if unverified.is_unsigned_apt(text) and _has_plain_http(text):
            yield ("packages", "apt", "sources", name, "source"), f"is unsigned, and {_REPLACEABLE}"
    for name, options in packages.dnf.repos.items():
        is_unsigned_repo = unverified.is_unsigned_dnf(options)
        for option in ("gpgkey", *("baseurl", "metalink", "mirrorlist") * is_unsigned_repo):
            if _has_plain_http(str(options.get(option))):
                yield ("packages", "dnf", "repos", name, option), _REPLACEABLE


def _has_plain_http(text: str) -> bool:
    return any(map(resource.is_plain_http, re.split(r"[\s,']", text)))


def failures(provision: Provision) -> list[InvalidSetting]:
    """Download and verify each, keeping nothing."""
    remote = unverified.remote_sources(provision)
    for path in [path for path, part in remote.items() if resource.needs_the_machine(part.source)]:
        log.info(f"{place(*path)} is not downloaded: only the machine itself can read it")
        del remote[path]
    if not remote:
        return []
    client = Client(provision.fetch.for_download())

    def problem(path: KeyPath) -> InvalidSetting | None:
        try:
            client.stream(remote[path].for_download(), _discard, Deadline(), extend=False)
        except Failure as failure:
            if getattr(remote[path], "fallback", None) is None:
                return invalid(f"{place(*path)}: {failure}", path)
            log.warn(f"{place(*path)}: its fallback would be used: {failure}")
        return None

    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        problems = list(filter(None, pool.map(problem, remote)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a server.
    urls = report.count(len(remote), "URL")
    log.info(f"{len(problems)} of {urls} failed" if problems else f"downloaded {urls}")
    return problems


def _discard(chunks: Iterator[bytes]) -> None:
    for _ in chunks:
        pass
