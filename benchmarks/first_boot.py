"""A whole first boot from a local seed, beside cloud-init, in Debian 13's root. Needs root.

Each boot has private namespaces and a new overlay in memory, with no systemd and no block device.
Ours is the commands of its two units, side by side. cloud-init runs its four stages in one process,
with only the five modules that the seed needs.
"""

import json
import re
import shlex

from benchmarks import _debian, _units
from benchmarks._measure import WEIGH, Result, ratios
from support.credentials import KEY
from support.node import Node
from system.rig import commands, debian13

ROUNDS = 15
SEED = "/var/lib/cloud/seed/nocloud"
CLOUD_CFG = {
    "datasource_list": ["NoCloud"],
    "datasource": {"NoCloud": {"fs_label": None}},
    "network": {"config": "disabled"},
    "cloud_init_modules": ["write_files", "set_hostname", "users_groups"],
    "cloud_config_modules": ["runcmd"],
    "cloud_final_modules": ["scripts_user"],
    "system_info": {"distro": "debian"},
}
FOUR_STAGES = """
import sys
from cloudinit.cmd.main import main
for stage in ("init --local", "init", "modules --mode config", "modules --mode final"):
    sys.argv = ["cloud-init", *stage.split()]
    assert not main()
"""
# Two interpreters with only the libraries that reading a cloud-config and applying it need.
FLOOR = (
    "python3 -Ic 'import json, re, socket, typing, msgspec, yaml' & "
    "python3 -Ic 'import hashlib, json, re, socket, subprocess, typing, msgspec'; wait $!"
)
ENTER = """
mount -t tmpfs none "$1" && cd "$1" && mkdir upper work root
mount -t overlay none -o "lowerdir=$0,upperdir=upper,workdir=work" root && cd root
mount -t proc -o ro none proc && mount -t tmpfs none run
mount -t tmpfs none dev && cp -a /dev/null /dev/urandom dev
mount -t tmpfs none sys && mkdir -p sys/class/block sys/class/net
exec chroot . env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 bash -ec "$2"
"""


def run(scratch):
    yield from compare(*images(scratch, "apply"))


def images(scratch, subpackage):
    ours, theirs = (Node(debian13.copy(debian13.image() / "root", scratch / n)) for n in "ab")
    _debian.packages().install(
        ours.root, "early-boot-config-nocloud", f"early-boot-config-{subpackage}"
    )
    debian13.inside(ours.root, "dpkg --purge cloud-init")
    theirs.write("/etc/cloud/cloud.cfg", json.dumps(CLOUD_CFG))
    for name, text in _debian.seed(KEY).items():
        ours.write(f"{SEED}/{name}", text)
        theirs.write(f"{SEED}/{name}", text)
    debian13.inside(ours.root, "ssh-keygen -A")  # cloud-init's five modules make none either.
    return ours, theirs


def compare(ours, theirs):
    assert not other_units(ours), "a good first boot is to start two units"
    check = f"grep -q '{KEY}' /home/deploy/.ssh/authorized_keys; {_debian.CHECK}"
    boots = [(ours, _units.side_by_side()), (theirs, f"python3 -c {shlex.quote(FOUR_STAGES)}")]
    jobs = [*((*boot, check, _debian.OUTCOME) for boot in boots), (ours, FLOOR, "", "")]
    rounds = [[timed(*job) for job in jobs] for _ in range(ROUNDS)]
    yield from ratios("a whole first boot / cloud-init", rounds, 0.40)
    our_peak, their_peak = (megabytes(*boot) for boot in boots)
    yield Result("its largest process", our_peak, "MB", 30, f"cloud-init {their_peak:.0f} MB")


def on_new_overlay(image, script):
    (mount_point := image.root.with_name("overlay")).mkdir(exist_ok=True)
    private = ("unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--kill-child")
    return commands.run(*private, "sh", "-ec", ENTER, image.root, mount_point, script)


def other_units(image):
    """Boot once, and return the other units whose conditions then hold, as systemd judges them."""
    script = f"{{ {_units.side_by_side()}; }} >&2\n"
    for unit in ("ebc-safe-mode", "ebc-host-keys"):
        conditions = re.findall(r"(?m)^Condition(?:Path|Directory|File).*", _units.text(unit))
        script += (
            f"if systemd-analyze -q condition {shlex.join(conditions)}; then echo {unit}; fi\n"
        )
    return on_new_overlay(image, script).split()


def timed(image, script, check, outcome, before=""):
    """Return the wall time and the processor time of a script, once its work has been checked."""
    clocks = f"exec 3>&2; TIMEFORMAT='%R %U %S'\n{{ time {{ {script}; }} >&3 2>&3; }} 2>&1\n"
    times, _, rest = on_new_overlay(image, f"{before}\n{clocks}{check}").partition("\n")
    assert rest == outcome, rest
    wall, user, system = map(float, times.split())
    return wall, user + system


def megabytes(image, script):
    command = ("python3", "-SIc", WEIGH, "sh", "-ec", script)
    return int(on_new_overlay(image, shlex.join(command))) * 1024 / 1e6
