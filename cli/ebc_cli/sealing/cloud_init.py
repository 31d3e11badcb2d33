"""What cloud-init leaves on a machine that it has set up, even after its package has gone."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from posixpath import dirname

from ebc_cli.sealing.removal import Removal, of_lines, of_paths
from ebc_core.runtime import log, network_files
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.plain_files import lines, paths_in, read
from ebc_core.settings.tree import Table
from ebc_core.state.expected_mounts import FROM_CLOUD_INIT

_FOLDER = "/var/lib/cloud"
_SUDO = "/etc/sudoers.d/90-cloud-init-users"
_FILES = {
    "network file": (*network_files.OF_CLOUD_INIT, "/etc/NetworkManager/conf.d/[39]*-cloud-init*"),
    "sshd setting": ("/etc/ssh/sshd_config.d/50-cloud-init.conf",),
    "log": ("/var/log/cloud-init*",),
}
# Others use these names too, so only its header makes one cloud-init's.
_WITH_A_HEADER = ("/etc/sysconfig/network-scripts/*", "/etc/sysconfig/network/if*")


def documents() -> list[str]:
    """Return the files that hold its user data and the platform's keys. They are only searched."""
    names = ("user-data.txt.i", "cloud-config.txt", "vendor-cloud-config.txt", "obj.pkl")
    return [f"{folder}/{name}" for folder in paths_in(f"{_FOLDER}/instances") for name in names]


def settings() -> Iterator[Table]:
    """Yield the settings that its cloud-configs stand for."""
    for path in (each for each in documents() if each.endswith("cloud-config.txt")):
        if text := read(path):
            from ebc_core.userdata.decode import decode  # Most disks have no such file.
            from ebc_core.userdata.origin import Origin

            with suppress(Failure), log.errors_only():
                data = text.encode(errors="surrogateescape")
                yield decode(data, path, False, Origin()) or {}


def removals(kept_users: Collection[str]) -> Iterator[Removal]:
    for kind, patterns in _FILES.items():
        yield from of_paths(kind, *_matching(patterns))
    headed = (x for x in _matching(_WITH_A_HEADER) if "by cloud-init" in "".join(lines(x)[:3]))
    yield from of_paths("network file", *headed)
    rules = [line for line in lines(_SUDO) if re.match(r"[^#\s]", line)]
    if unwanted := [line for line in rules if line.split()[0] not in kept_users]:
        whole = unwanted == rules
        yield from of_paths("sudo", _SUDO) if whole else of_lines("sudo", _SUDO, unwanted)
    mounts = [line for line in lines("/etc/fstab") if FROM_CLOUD_INIT in line]
    yield from of_lines("mount", "/etc/fstab", mounts)


def records() -> Iterator[Removal]:
    """Remove its state. The script folders are the image's, and a seed goes as user data."""
    kept = (f"{_FOLDER}/scripts", f"{_FOLDER}/seed")
    return of_paths("record", *(path for path in paths_in(_FOLDER) if path not in kept))


def _matching(patterns: Collection[str]) -> list[str]:
    return [path for x in patterns for path in paths_in(dirname(x)) if fnmatchcase(path, x)]
