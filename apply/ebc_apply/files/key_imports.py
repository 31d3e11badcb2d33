"""`ssh-import-ids`: downloading a user's public keys from GitHub, Launchpad or a URL."""

import re

from msgspec.structs import replace

from ebc_apply.accounts.databases import Database
from ebc_apply.sections import ssh_keys
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_core.logins.keys import START
from ebc_core.net import resource
from ebc_core.net.client import Client
from ebc_core.net.refusals import Refused
from ebc_core.runtime import log, node
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import place
from ebc_core.sections.accounts import User
from ebc_core.sections.fetch import Fetch, Resource

_SERVICES = {"gh": "https://github.com/{}.keys", "lp": "https://launchpad.net/~{}/+sshkeys"}
# Seconds for each source. Logins wait for this, and at boot the network may still be coming up.
_WAIT_AT_BOOT, _WAIT_UNDER_ROOT = 30, 5


def with_imported_keys(users: dict[str, User], fetch: Fetch) -> dict[str, User]:
    """A source that fails is a warning: another site's fault must not cost the other logins."""
    client, users = Client(fetch.for_download()), dict(users)
    for name, user in users.items():
        sources = user.ssh_import_ids if user.should_exist else ()
        imported = (key for source in sources for key in _keys_of(source, name, client))
        users[name] = replace(user, ssh_authorized_keys=[*user.ssh_authorized_keys, *imported])
    return users


def url(source: str) -> str:
    """Return the URL of an import's keys. As for ssh-import-id, a bare name is Launchpad's."""
    if "://" in source:
        return source
    service, _, account = source.rpartition(":")
    return _SERVICES[service or "lp"].format(account)


def _keys_of(source: str, name: str, client: Client) -> list[str]:
    """Each key ends in a comment with its source, by which a later run finds it in an outage."""
    where, address = place("users", name, "ssh-import-ids"), url(source)
    earlier = []
    try:
        shown = log.printable(resource.shown(address))
        earlier = [key for key in installed(name) if key.endswith(f" # from {shown}")]
        keys = _download(client, address)
    except Failure as failure:
        is_gone = isinstance(failure, Refused) and failure.status in (404, 410)
        kept = [] if is_gone else earlier
        result = "the keys from an earlier run stay" if kept else "keys are missing"
        log.warn(f"{where}: {result}: {failure}")
        return kept
    if not keys:
        log.warn(f"{where}: keys are missing: {shown} lists no key")
    return [f"{key} # from {shown}" for key in keys]


def _download(client: Client, address: str) -> list[str]:
    deadline = Deadline(min(_WAIT_AT_BOOT if node.is_live() else _WAIT_UNDER_ROOT, node.timeout()))
    data = client.read(Resource(address).for_download(), Budget(), deadline)
    lines = map(str.strip, data.decode(errors="replace").splitlines())
    return [line for line in lines if re.match(START, line) and line.isprintable()]


def installed(name: str) -> list[str]:
    row = Database("passwd").get(name)
    return ssh_keys.written_earlier(row[5], Tree(), Journal()) if row else []
