"""The downloads that no signature covers, since the settings do not pin their content.

The HTTP client refuses these too. Finding them first means that nothing is applied by half.
"""

import re
from collections.abc import Iterator

from ebc_core import state
from ebc_core.net import resource
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.schema.provision import Provision, section
from ebc_core.schema.settings import Settings
from ebc_core.sections.fetch import Resource
from ebc_core.sections.packages import Packages
from ebc_core.settings.tree import InvalidSetting, KeyPath, Table, dotted

FINGERPRINT_DIGITS = 40
CHOSEN_BY_A_FACT = "has a fact among its options, with which the platform could pick the server"
_NO_HASH = "has no hash; add one, or put its content into the user data"
_FROM_OUTSIDE = rf"(?i)file://(localhost)?/+(media/|sys/|{state.MEDIA[1:]}/|.*\{{platform\.)"
_OFF = ("0", "false", "no", "off")


def refuse(settings: Table) -> None:
    """Fail if these valid settings have any such download."""
    if faults := find(parse(settings)):
        raise Failure("\n".join(map(str, faults)))


def find(settings: Settings) -> list[InvalidSetting]:
    found = [(("settings", "provision", *path), why) for path, why in _in(settings.provision)]
    for key in ("token", "datastore"):
        given = getattr(settings.cluster, key, None)
        if has_fact_in_options(str(getattr(given, "source", given))):
            found.append((("settings", "cluster", key), CHOSEN_BY_A_FACT))
    return [
        InvalidSetting(f"only what is signed counts here, and {dotted(path)} {why}", path)
        for path, why in found
    ]


def remote_sources(provision: Provision) -> dict[KeyPath, Resource]:
    """Return each source that is no data URL, by its path under `provision`."""
    modules = filter(lambda each: hasattr(each, "sources"), map(section, provision.sections()))
    parts = dict(source for module in modules for source in module.sources(provision))
    return {
        path: part
        for path, part in parts.items()
        if isinstance(part, Resource) and not resource.is_inline(part.source)
    }


def has_fact_in_options(url: str) -> bool:
    return re.match(r"(?i)\s*vault:[^?]*\?(.*&)?address=[^&]*\{platform\.", url) is not None


def is_unsigned_apt(source: str) -> bool:
    return bool(re.search(r"(?i)\b(?:trusted|allow-insecure)(?:=|:[ \t]*)(?:yes|true)", source))


def is_unsigned_dnf(options: Table) -> bool:
    return str(options.get("gpgcheck")).lower() in _OFF


def _in(provision: Provision) -> Iterator[tuple[KeyPath, str]]:
    for path, part in remote_sources(provision).items():
        is_local = resource.is_local_file(part.source) and not re.match(_FROM_OUTSIDE, part.source)
        # A secret changes when it is rotated. A script, a CA or a repository's key is none.
        is_a_secret = part.is_secret() and path[0] in ("files", "luks")
        if has_fact_in_options(part.source):
            yield path, CHOSEN_BY_A_FACT
        elif not (part.hash or is_local or is_a_secret):
            yield path, _NO_HASH
    accounts = [(("users", name), user) for name, user in provision.users.items()]
    for owner, account in (*accounts, (("default-user",), provision.default_user)):
        if account and account.ssh_import_ids:
            yield (*owner, "ssh-import-ids"), "downloads keys; list them in ssh-authorized-keys"
    lists = {("commands", name, "install"): x.install for name, x in provision.commands.items()}
    for path, names in (*lists.items(), (("packages", "install"), provision.packages.install)):
        if any("://" in name for name in names or ()):
            yield path, "has a URL; write that to a file with a hash, and install the file"
    yield from _in_repositories(provision.packages)


def _in_repositories(packages: Packages) -> Iterator[tuple[KeyPath, str]]:
    for path, entry in packages.apt.signed():
        if 0 < len(entry.key_digits()) < FINGERPRINT_DIGITS:
            yield (*path, "key-id"), "is only part of a fingerprint; give all of it"
    texts: dict[KeyPath, str] = {("sources-list",): packages.apt.sources_list}
    texts |= {
        ("sources", name, "source"): x.source or "" for name, x in packages.apt.sources.items()
    }
    for path, text in texts.items():
        if is_unsigned_apt(text) or re.search(r"(?m)^\s*ppa:", text):
            yield ("packages", "apt", *path), "has no key; give a deb line, and the key"
    for name, options in packages.dnf.repos.items():
        if is_unsigned_dnf(options):
            yield ("packages", "dnf", "repos", name, "gpgcheck"), "is off; turn it on"
        if re.search(r"(?i)(?<!file)://", str(options.get("gpgkey"))):
            yield ("packages", "dnf", "repos", name, "gpgkey"), "is a download; use a file:// URL"
