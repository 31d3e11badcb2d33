"""What apt adds to Debian 13 for `-generic` with `-cloud`, beside what it adds for cloud-init.

The system has only what any server has: systemd, udev, sshd and sudo. The figures are apt's own.
"""

import re

from benchmarks import _debian
from benchmarks._measure import Result
from system.rig import debian13
from system.rig.rpms import NAME

SERVER = "ca-certificates openssh-server sudo systemd-sysv udev"
CANDIDATES = (f"{NAME}-generic {NAME}-cloud", "cloud-init")


def added(debs, root, flags, wanted):
    """Return the size in MB of each package that apt would install, by name."""
    names = re.findall(r"(?m)^Inst (\S+)", debs.install(root, "--simulate", flags, wanted))
    script = f"apt-cache --no-all-versions show {' '.join(names)}"
    shown = debs.with_sources(root, script)
    sizes = re.findall(r"(?ms)^Package: (\S+).*?^Installed-Size: (\d+)", shown)
    assert len(sizes) == len(names)
    return {name: int(kib) * 1024 / 1e6 for name, kib in sizes}


def run(scratch):
    debs, root = _debian.packages(), debian13.copy(debian13.minimal(), scratch / "root")
    debs.install(root, "--no-install-recommends", SERVER)
    for title, flags in (("by default", ""), ("without Recommends", "--no-install-recommends")):
        ours, theirs = (added(debs, root, flags, wanted) for wanted in CANDIDATES)
        size, peer = sum(ours.values()), round(sum(theirs.values()), 1)
        yield Result(f"installed size, {title}", size, "MB", peer, f"cloud-init {peer} MB")
        own = sum(name.startswith(NAME) for name in ours)
        detail = f"and {own} of our own; cloud-init {len(theirs)} in all"
        yield Result(f"other projects' packages, {title}", len(ours) - own, "", len(theirs), detail)
