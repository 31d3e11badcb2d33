"""The rules for files, links and downloads that span entries, or need more than a type."""

import posixpath
from collections.abc import Iterable

from ebc_core.logins import credentials
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import (
    LONGEST_NAME,
    LONGEST_PATH,
    Provision,
    Resource,
    invalid,
    place,
)
from ebc_core.sections.accounts import Account
from ebc_core.settings import platform
from ebc_core.settings.merge import PATH_TABLES
from ebc_core.settings.tree import KeyPath, clean_path


def check(provision: Provision) -> None:
    _check_lengths(provision)
    _check_paths(provision)
    _check_hard_links(provision)
    _check_templates(provision)
    fetch = provision.fetch
    authorities = [
        (("fetch", "ca-certificates", n), c) for n, c in enumerate(fetch.ca_certificates)
    ]
    check_sources([*provision.file_parts(), *authorities])
    for path, part in authorities:
        if isinstance(part, str) and "-----BEGIN CERTIFICATE-----" not in part:
            raise invalid(f'{place(*path)}: it must be PEM text, or {{ source = "URL" }}', path)
    for key, proxy in (("http-proxy", fetch.http_proxy), ("https-proxy", fetch.https_proxy)):
        if proxy:
            from ebc_core.net import proxies

            try:
                proxies.parse(proxy)
            except Failure as failure:
                raise invalid(f"{place('fetch', key)}: {failure}", ("fetch", key)) from None


def check_passwords(provision: Provision) -> None:
    """Refuse a `password-hash` that is no hash, which would be stored as it is.

    Parsing leaves this rule out, so that settings which a node holds already still open.
    """
    accounts: dict[KeyPath, Account | None] = {("default-user",): provision.default_user}
    accounts |= {("users", name): user for name, user in provision.users.items()}
    accounts |= {("groups", name): group for name, group in provision.groups.items()}
    for path, account in accounts.items():
        if account and not credentials.is_password_field(account.password_hash or ""):
            key = (*path, "password-hash")
            fix = "make one with `openssl passwd -6`, and keep a shell from expanding each $"
            raise invalid(f"{place(*key)} is not a whole password hash; {fix}", key)


def check_sources(parts: Iterable[tuple[KeyPath, str | Resource | None]]) -> None:
    """Check each part that is a source. Their data URLs share one limit on size."""
    budget = Budget()
    for path, part in parts:
        try:
            if isinstance(part, Resource):
                check_resource(part, budget)
        except Failure as failure:
            raise invalid(f"{place(*path)}: {failure}", path) from None


def check_resource(given: Resource, budget: Budget) -> None:
    from ebc_core.net import resource  # It loads the URL parser, which is slow.

    wanted = given.for_download()
    resource.check(wanted)
    if resource.is_inline(wanted.source):
        resource.inline(wanted, budget)


def _check_templates(provision: Provision) -> None:
    for path, part in provision.file_parts():
        if provision.files[str(path[1])].template:
            try:
                if not isinstance(part, str):
                    raise Failure("a template must be given as text, and not as a source")
                platform.check_template(part)
            except Failure as failure:
                raise invalid(f"{place(*path)}: {failure}", path) from None


def _check_paths(provision: Provision) -> None:
    claimed: dict[str, tuple[str, str]] = {}
    for kind in PATH_TABLES:
        for path in getattr(provision, kind):
            if (first := claimed.setdefault(clean_path(path), (kind, path))) != (kind, path):
                message = f"{place(*first)} and {place(kind, path)} are one path; keep one"
                raise invalid(message, first, (kind, path))
    for path, entry in claimed.items():
        while (path := posixpath.dirname(path)) != "/":
            if path in claimed and claimed[path][0] != "directories":
                message = f"{place(*entry)} is under {place(*claimed[path])}, not a directory"
                raise invalid(message, entry, claimed[path])


def _check_lengths(provision: Provision) -> None:
    """The types count characters, and the kernel counts bytes."""
    paths: list[tuple[tuple[str, ...], str]] = [
        ((kind, path), path) for kind in PATH_TABLES for path in getattr(provision, kind)
    ]
    for name, unit in provision.units.items():
        paths.append((("units", name), name))
        paths += [(("units", name, "dropins", each), f"{name}.d/{each}") for each in unit.dropins]
    for key, path in paths:
        encoded = path.encode(errors="replace")
        if max(map(len, encoded.split(b"/"))) > LONGEST_NAME:
            raise invalid(f"{place(*key)} has a name of over {LONGEST_NAME} bytes; shorten it", key)
        if len(encoded) > LONGEST_PATH:
            raise invalid(f"{place(*key)} is over {LONGEST_PATH} bytes long; shorten it", key)
    for path, link in provision.links.items():
        if len(link.target.encode(errors="replace")) > LONGEST_PATH:
            key = ("links", path, "target")
            raise invalid(f"{place(*key)} is over {LONGEST_PATH} bytes long; shorten it", key)


def _check_hard_links(provision: Provision) -> None:
    """Refuse a target that these very settings keep from being a file."""
    hard = {_normal(path): path for path, link in provision.links.items() if link.hard}
    if not hard:
        return
    targets = {
        path: _normal(posixpath.join(posixpath.dirname(path), provision.links[given].target))
        for path, given in hard.items()
    }
    files = {_normal(path) for path in provision.files}
    directories = {"/", *map(_normal, provision.directories)}
    for path in (*directories, *files, *map(_normal, provision.links)):
        while (path := posixpath.dirname(path)) not in directories:
            directories.add(path)
    ending_in_a_file: set[str] = set()
    for path, target in targets.items():
        key = ("links", hard[path])
        if target in directories:
            raise invalid(f"{place(*key)} is a hard link to a directory; use a symbolic link", key)
        while (target := posixpath.dirname(target)) not in directories:
            if target in files:
                raise invalid(
                    f"{place(*key)} is a hard link to a path under a file; correct its target", key
                )
        chain = set()
        while path in targets and path not in ending_in_a_file:
            if path in chain:
                raise invalid(
                    f"{place(*key)} is in a loop of hard links; give a file as its target", key
                )
            chain.add(path)
            path = targets[path]
        ending_in_a_file |= chain


def _normal(path: str) -> str:
    return posixpath.normpath(clean_path(path))
