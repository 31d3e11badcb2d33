"""What makes this disk one machine's: host keys, ids, seeds, network, user data and logs."""

import os
import re
from collections.abc import Iterator
from functools import partial

from ebc_cli.sealing.removal import Removal, of_paths, rewrite
from ebc_core import state
from ebc_core.logins.sshd_config import SshdConfig
from ebc_core.runtime import log, mounts, network_files, node, plain_files, systemd
from ebc_core.runtime.plain_files import lines, paths_in

_HOST_KEY = r"/etc/ssh/(ssh_host_\w*key(\.pub|-cert\.pub)?|\.new-\w+-key(\.pub)?)"
_KEY_MAKERS = (
    "/etc/systemd/system/early-boot-config.target.wants/ebc-host-keys.service",
    *("/usr/lib/systemd/system/sshd-keygen.target", "/usr/lib/systemd/system/sshd-keygen.service"),
)
_MACHINE_ID = "/etc/machine-id"
_DBUS_ID = "/var/lib/dbus/machine-id"
_SEEDS = (
    *("/var/lib/systemd/random-seed", "/var/lib/urandom/random-seed"),
    *(f"{folder}/loader/random-seed" for folder in ("/boot", "/boot/efi", "/efi")),
    "/var/lib/systemd/credential.secret",
)
_USER_DATA = (
    "/var/lib/bottlerocket/user-data.toml",
    *("/var/lib/cloud/seed/nocloud", "/var/lib/cloud/seed/nocloud-net"),
)


def removals() -> Iterator[Removal]:
    yield from _host_keys()
    yield from _machine_id()
    yield from of_paths("random seed", *_SEEDS)
    yield from of_paths("network file", *network_files.written())
    yield from of_paths("user data", *_USER_DATA)


def host_keys_in_use() -> list[str]:
    return [path for path in SshdConfig(plain_files).all("HostKey") if path.startswith("/")]


def _host_keys() -> Iterator[Removal]:
    """Remove the host keys. One outside /etc stays, since a boot would not make it again."""
    paths = [path for path in paths_in("/etc/ssh") if re.fullmatch(_HOST_KEY, path)]
    named = [path for path in host_keys_in_use() if path.startswith("/etc/")]
    paths += filter(state.exists, (x + end for x in named for end in ("", ".pub", "-cert.pub")))
    if paths and not any(os.path.lexists(node.path(x, follow=False)) for x in _KEY_MAKERS):
        log.warn(
            "nothing is enabled that makes new host keys, and sshd does not start without them; "
            "install early-boot-config-apply, and run: systemctl enable ebc-host-keys.service"
        )
    return of_paths("host key", *paths)


def _machine_id() -> Iterator[Removal]:
    """Empty /etc/machine-id.

    Were it missing, systemd would apply its presets to all units again. A mount there means that
    the id was never written to the disk.
    """
    if any(lines(_MACHINE_ID)) and node.path(_MACHINE_ID) not in mounts.points():
        yield Removal("machine id", _MACHINE_ID, _MACHINE_ID, partial(rewrite, _MACHINE_ID, []))
    if not os.path.islink(node.path(_DBUS_ID, follow=False)):  # systemd would take the id from it.
        yield from of_paths("machine id", _DBUS_ID)


def remove_the_last_seed() -> None:
    """Stop systemd-random-seed now, so that it writes no new seed at the shutdown to come."""
    if systemd.is_running():
        systemd.run_if_installed("stop", "systemd-random-seed.service")
        for removal in of_paths("random seed", *_SEEDS):  # Stopping has saved one.
            removal.carry_out()
