"""A whole first boot from a local seed, beside cloud-init, in Debian 13's root. Needs root.

Each boot has private namespaces and a new overlay in memory, with no systemd and no block device.
Ours runs the command of every unit whose conditions hold. cloud-init runs its four stages in one
process, with only the five modules that the seed needs.
"""

import json
import re
import shlex
import statistics

from benchmarks import _debian
from benchmarks._measure import WEIGH, Result, ratio
from support.credentials import KEY
from support.node import Node
from system.rig import commands, debian13

ROUNDS = 15
SEED = "/var/lib/cloud/seed/nocloud"
# In the order of a boot. The summary is left out, since nothing waits for it.
UNITS = (
    *("early-boot-config-media", "early-boot-config-offline", "ebc-apply-first-network"),
    *("early-boot-config", "ebc-apply-network", "ebc-apply-early", "ebc-apply-disks"),
    *("ebc-apply", "ebc-safe-mode", "ebc-apply-commands"),
)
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
ENTER = """
mount -t tmpfs none "$1" && cd "$1" && mkdir upper work root
mount -t overlay none -o "lowerdir=$0,upperdir=upper,workdir=work" root && cd root
mount -t proc -o ro none proc && mount -t tmpfs none run
mount -t tmpfs none dev && cp -a /dev/null /dev/urandom dev
mount -t tmpfs none sys && mkdir -p sys/class/block sys/class/net
exec chroot . env -i PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 bash -ec "$2"
"""


def run(scratch):
    ours, theirs = (Node(debian13.copy(debian13.image() / "root", scratch / n)) for n in "ab")
    _debian.packages().install(ours.root, "early-boot-config-nocloud", "early-boot-config-apply")
    debian13.inside(ours.root, "dpkg --purge cloud-init")
    theirs.write("/etc/cloud/cloud.cfg", json.dumps(CLOUD_CFG))
    for name, text in _debian.seed(KEY).items():
        ours.write(f"{SEED}/{name}", text)
        theirs.write(f"{SEED}/{name}", text)
    yield from compare(ours, theirs)


def compare(ours, theirs):
    started = started_units(ours)
    boots = [(ours, list(started.values())), (theirs, [f"python3 -c {shlex.quote(FOUR_STAGES)}"])]
    rounds = [[seconds_of_steps(*boot) for boot in boots] for _ in range(ROUNDS)]
    totals = [statistics.median(map(sum, column)) for column in zip(*rounds, strict=True)]
    yield ratio("a whole first boot / cloud-init", *totals, 0.35)
    for number, unit in enumerate(started):
        yield Result(f"  {unit}", statistics.median(r[0][number] for r in rounds) * 1e3, "ms")
    our_peak, their_peak = (megabytes(*boot) for boot in boots)
    yield Result("its largest process", our_peak, "MB", 30, f"cloud-init {their_peak:.0f} MB")


def on_new_overlay(image, script):
    (mount_point := image.root.with_name("overlay")).mkdir(exist_ok=True)
    private = ("unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--kill-child")
    return commands.run(*private, "sh", "-ec", ENTER, image.root, mount_point, script)


def started_units(image):
    """Boot once, with systemd as the judge of each unit's conditions. Gives unit: command."""
    script, command_of = "", {}
    for unit in UNITS:
        text = (image / f"/usr/lib/systemd/system/{unit}.service").read_text()
        conditions = shlex.join(re.findall(r"(?m)^Condition(?:Path|Directory|File).*", text))
        command_of[unit] = " ".join(re.findall(r"(?m)^(?:Environment|ExecStart)=-?(.*)", text))
        script += f"if systemd-analyze condition {conditions}; then\n"
        script += f"{command_of[unit]} >&2; echo {unit}; fi\n"
    return {u: command_of[u] for u in on_new_overlay(image, script).split() if u in command_of}


def seconds_of_steps(image, steps):
    check = f"grep -q '{KEY}' /home/deploy/.ssh/authorized_keys; {_debian.CHECK}"
    timed = "".join(f"{{ time {step} >&3 2>&3; }} 2>&1\n" for step in steps)
    lines = on_new_overlay(image, f"exec 3>&2; TIMEFORMAT=%R\n{timed}{check}").split("\n")
    assert "\n".join(lines[len(steps) :]) == _debian.OUTCOME, lines
    return list(map(float, lines[: len(steps)]))


def megabytes(image, steps):
    command = ("python3", "-SIc", WEIGH, "sh", "-ec", "\n".join(steps))
    return int(on_new_overlay(image, shlex.join(command))) * 1024 / 1e6
