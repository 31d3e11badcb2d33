"""`ssh-import-ids`: downloading a user's public keys from GitHub, Launchpad or a URL."""

import re

from msgspec.structs import replace

from ebc_apply.accounts.logins import KEY
from ebc_core.net import resource
from ebc_core.net.client import Client
from ebc_core.runtime import log, node
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.settings.schema.accounts import User
from ebc_core.settings.schema.provision import Fetch, Resource, place

_SERVICES = {"gh": "https://github.com/{}.keys", "lp": "https://launchpad.net/~{}/+sshkeys"}
# Seconds for each source. Logins wait for this, and at boot the network may still be coming up.
_WAIT_AT_BOOT, _WAIT_UNDER_ROOT = 30, 5


def with_imported_keys(users: dict[str, User], fetch: Fetch) -> dict[str, User]:
    """A source that fails is a warning: another site's fault must not cost the other logins."""
    client, users = Client(fetch.for_download()), dict(users)
    for name, user in users.items():
        keys = list(user.ssh_authorized_keys)
        for source in user.ssh_import_ids if user.should_exist else ():
            try:
                keys += _download(client, url(source))
            except Failure as failure:
                log.warn(f"{place('users', name, 'ssh-import-ids')}: keys are missing: {failure}")
        users[name] = replace(user, ssh_authorized_keys=keys)
    return users


def url(source: str) -> str:
    """A bare name is a Launchpad account, as it is for ssh-import-id."""
    if "://" in source:
        return source
    service, _, account = source.rpartition(":")
    return _SERVICES[service or "lp"].format(account)


def _download(client: Client, address: str) -> list[str]:
    deadline = Deadline(min(_WAIT_AT_BOOT if node.is_live() else _WAIT_UNDER_ROOT, node.timeout()))
    data = client.read(Resource(address).for_download(), Budget(), deadline)
    lines = map(str.strip, data.decode(errors="replace").splitlines())
    if not (keys := [line for line in lines if re.match(KEY, line) and line.isprintable()]):
        raise Failure(f"{resource.shown(address)} lists no key")
    return keys
