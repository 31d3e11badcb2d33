"""The keys, passwords and cluster secrets that every clone of a disk would have."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ebc_cli import resetting
from ebc_cli.sealing import identity, logins
from ebc_cli.sealing.removal import Removal, is_within
from ebc_cli.sealing.sources import Sources
from ebc_core import state
from ebc_core.logins import keys as ssh_keys
from ebc_core.logins.hashes import is_usable, secret_in
from ebc_core.logins.passwd import Database
from ebc_core.runtime import drop_ins, etc_cloud, log, node, plain_files
from ebc_core.runtime.plain_files import lines, paths_in
from ebc_core.userdata.envelopes import age

_IMAGE_LAYERS = ("/local/user-data-defaults.toml", "/local/user-data-overrides.toml")
_IN_SETTINGS = {
    "SSH key": ssh_keys.START,
    "password": r"(?i)\b(password[-_]?hash|(?!lock_)\w*passwd|password)[\"']?\s*[=:]",
    "private key": "PRIVATE KEY-----",
    "cluster secret": r"\b(token|datastore)[\"']?\s*[=:]",
}
_IMAGES_OWN = (age.FOLDER, "/etc/cloud", *drop_ins.USER_DATA_FOLDERS)
_IN_HOMES = (".ssh", ".aws", ".kube/config")
_LARGEST_KEY_FILE = 1 << 18
# An image may bring these parts of a cluster's folders.
_NO_CLUSTER_SECRET = r"/(images|containerd|manifests|logs|running|address)/"


class Secret(NamedTuple):
    kind: str
    what: str
    path: str
    is_meant: bool = False  # It is the image's own, opens nothing, or has been asked for.
    user: str = ""  # Whom it lets in.
    part: str = ""  # As in `Removal`.


def left_after(
    removals: Sequence[Removal],
    sources: Sources,
    named: dict[str, str],
    kept_paths: Collection[str],
    kept_users: Collection[str],
) -> list[Secret]:
    """Return what the removals will leave. `named` has the kind of each path that is known."""
    users = {each.what for each in removals if each.kind == "user"}
    parts = {(each.path, each.part) for each in removals if each.part}
    paths = [each.path for each in removals if not each.part]
    by_path = {
        path: Secret(kind, path, path, path in sources.image_files)
        for path, kind in (dict(_private_keys(named)) | named).items()
    }
    return [
        each._replace(
            is_meant=each.is_meant or each.user in kept_users or is_within(each.path, kept_paths)
        )
        for each in dict.fromkeys(
            [*_logins(sources), *by_path.values(), *_in_the_images_layers(), *_identities()]
        )
        if (each.path, each.part) not in parts
        and not is_within(each.path, paths)
        and not (each.kind == "password" and each.user in users)
    ]


def of_the_cluster(sources: Sources) -> list[str]:
    def is_filled(path: str) -> bool:
        inside = (name.removeprefix(path) for name in state.files_in(path))
        is_file = os.path.isfile(node.path(path))
        return is_file or any(not re.search(_NO_CLUSTER_SECRET, name) for name in inside)

    found = (path for table in sources.tables for path in resetting.cluster_secrets(table))
    return list(filter(is_filled, dict.fromkeys(found)))


def _logins(sources: Sources) -> Iterator[Secret]:
    for path, name in logins.key_files().items():
        for line in lines(path):
            if data := ssh_keys.data_of(line):
                what = f"{name}: {ssh_keys.describe(line)}"
                yield Secret("SSH key", what, path, sources.image_has(data), name, line)
    shells = {row[0]: row[6] for row in Database("passwd", plain_files).lines}
    for database in (Database(name, plain_files) for name in ("passwd", "shadow", "gshadow")):
        path, is_for_groups = database.path, database.path == "/etc/gshadow"
        for name, field, *_ in database.lines:
            if is_for_groups and secret_in(field):
                yield Secret("password", f"group {name}", path, True)
            elif hashed := secret_in(field):
                is_meant = not is_usable(field) or sources.image_has(hashed)
                what = name if is_usable(field) else f"{name} (locked)"
                yield Secret("password", what, path, is_meant, name, name)
            elif not field and not is_for_groups:
                has_no_shell = shells.get(name, "/false").endswith(("/nologin", "/false"))
                yield Secret("password", f"{name} (empty)", path, has_no_shell, name)


def _private_keys(named: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and the kind of each private key in /etc, and where programs keep theirs."""
    homes = {account.home.rstrip("/") for account in logins.accounts()}
    places = ["/etc", *(f"{home}/{name}" for home in sorted(homes) for name in _IN_HOMES)]
    places += identity.host_keys_in_use()
    for path in (path for place in places for path in state.files_in(place) or [place]):
        real = node.path(path, follow=False)
        if (
            os.path.islink(real)
            or not os.path.isfile(real)
            or is_within(path, (*_IMAGES_OWN, *named))
        ):
            continue
        if os.path.getsize(real) <= _LARGEST_KEY_FILE:
            with open(real, "rb") as file:
                if ssh_keys.holds_private_key([file.read()]):
                    yield path, "private key"
    for folder in ("/etc/luks", state.LUKS_KEYS):
        yield from ((path, "disk key") for path in paths_in(folder))


def _identities() -> Iterator[Secret]:
    """Yield what opens encrypted user data. An image is meant to have it."""
    stores = ("/etc/credstore", "/usr/lib/credstore")
    credentials = [
        f"{store}{end}/{age.CREDENTIAL}" for store in stores for end in ("", ".encrypted")
    ]
    for path in (*age.files(), *credentials):
        if os.path.isfile(node.path(path)):
            recipients = age.describe((plain_files.read(path) or "").encode(errors="replace"))
            what = "sealed" if ".encrypted/" in path else f"for {recipients}"
            yield Secret("identity", f"{path} ({what})", path, is_meant=True)


def _in_the_images_layers() -> Iterator[Secret]:
    """Find the secrets in the image's own layers, which each clone applies again."""
    with log.errors_only():
        paths = [*etc_cloud.files(), *drop_ins.user_data_files(), *_IMAGE_LAYERS]
    for path in paths:
        text = "\n".join(line for line in lines(path) if not line.lstrip().startswith("#"))
        for kind, pattern in _IN_SETTINGS.items():
            if re.search(pattern, text):
                yield Secret(kind, f"in the settings of {path}", path, is_meant=True)
