"""What the two benchmarks on Debian 13 share: our packages, and one NoCloud seed."""

import functools
import tempfile
from pathlib import Path

from system.rig.debs import AptRepository

FILES = {f"/srv/bench/{n}.conf": f"setting = {n}" for n in range(10)}
_USER_DATA = """#cloud-config
hostname: web-1
users:
- name: deploy
  ssh_authorized_keys: [{key}]
runcmd:
- echo done >/srv/bench/command
write_files:
"""
# Prints OUTCOME on a machine that has done all that the seed asks for.
CHECK = "cat /etc/hostname /srv/bench/command; cat /srv/bench/*.conf"
OUTCOME = "web-1\ndone\n" + "".join(FILES.values())

_scratch = tempfile.TemporaryDirectory()


@functools.cache
def packages():
    return AptRepository(Path(_scratch.name))


def seed(key):
    """A user with this key, a host name, ten files and a command."""
    files = "".join(f"- path: {path}\n  content: {text}\n" for path, text in FILES.items())
    return {"user-data": _USER_DATA.format(key=key) + files, "meta-data": "instance-id: i-1\n"}
