"""The time that each adds to a Debian 13 guest's first boot, until ssh lets the user in.

Both are as packaged, and read the same disc. A third image, which has neither and was made with
the user and the network in it, is the baseline. Needs root, and takes several minutes.
"""

import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from benchmarks import _debian
from benchmarks._measure import Result
from system.rig import commands, debian13
from system.rig.guest import Guest, iso
from system.rig.namespaces import Namespace

ROUNDS = 3
NETWORK_CONFIG = """version: 2
ethernets:
  lan: {match: {macaddress: "52:54:00:00:00:01"}, addresses: [192.0.2.2/24]}
"""
NETWORK_FILE = "[Match]\nMACAddress=52:54:00:00:00:01\n[Network]\nAddress=192.0.2.2/24\n"
# Every image comes with an RSA host key, since the search for one takes a random time.
CLOUD_CFG = "datasource_list: [NoCloud]\nssh_deletekeys: false\n"
BY_HAND = """
dpkg --purge cloud-init
ssh-keygen -A
useradd --create-home --password '*' deploy
"""
NO_PACKAGES = SimpleNamespace(install=lambda root: None)


def run(scratch):
    commands.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", scratch / "key")
    key = (scratch / "key.pub").read_text().strip()
    seed = _debian.seed(key) | {"network-config": NETWORK_CONFIG}
    disc = iso(scratch / "seed.iso", seed, "-volid", "cidata", "-joliet", "-rock")
    guests = images(scratch, key)
    with Namespace() as network:
        network.add_tap("192.0.2.1/24")
        rounds = [
            [first_login(guest, script, disc, network, scratch / "key") for guest, script in guests]
            for _ in range(ROUNDS)
        ]
    columns = list(zip(*rounds, strict=True))
    for name, times in zip(("this suite", "cloud-init", "neither"), columns, strict=True):
        detail = f"{min(times):.1f} to {max(times):.1f} s"
        yield Result(f"first login, with {name}", statistics.median(times), "s", None, detail)
    ours, theirs, neither = map(statistics.median, columns)
    ours, theirs = ours - neither, theirs - neither
    yield Result(
        "time added / cloud-init", ours / theirs, "x", 0.25, f"{ours:.1f} s / {theirs:.1f} s"
    )


def images(scratch, key):
    """Each guest, with a script that waits for the end of its first boot and checks the work."""

    def image(name, packages, *subpackages):
        (scratch / name).mkdir()
        return Guest(scratch / name, debian13.image(), packages, *subpackages)

    ours = image("ours", _debian.packages(), "generic", "cloud")
    theirs, neither = image("theirs", NO_PACKAGES), image("neither", NO_PACKAGES)
    theirs.write("/etc/cloud/cloud.cfg.d/90-benchmark.cfg", CLOUD_CFG)
    debian13.inside(neither.root, BY_HAND)
    neither.write("/home/deploy/.ssh/authorized_keys", key)
    neither.write("/etc/systemd/network/lan.network", NETWORK_FILE)
    check = f"test \"$({_debian.CHECK})\" = '{_debian.OUTCOME}'"
    return [
        (ours, f"early-boot-config status --wait; {check}"),
        (theirs, f"systemctl start cloud-init.target; {check}"),
        (neither, ""),
    ]


def first_login(guest, script, disc, network, key):
    """The guest's uptime when ssh first runs a command in it."""
    ssh = (
        *("ssh", "-F", "none", "-i", key, "-oBatchMode=yes", "-oIdentitiesOnly=yes"),
        *("-oUserKnownHostsFile=/dev/null", "-oStrictHostKeyChecking=no"),
        *("deploy@192.0.2.2", "cat /proc/uptime; touch /tmp/logged-in"),
    )
    # With this entry, no attempt waits for ARP. The probe gives up long before TCP would repeat.
    network.ip("neighbour replace 192.0.2.2 lladdr 52:54:00:00:00:01 dev tap0")
    probe = ("timeout", "0.2", "bash", "-c", "</dev/tcp/192.0.2.2/22")

    def attempt(command):
        return subprocess.run([*network.prefix, *command], capture_output=True, input=b"")

    script = f"until [ -e /tmp/logged-in ]; do sleep 1; done\n{script}"
    with ThreadPoolExecutor() as background:
        options = {"cdroms": [disc], "network": network, "qemu_args": ["-snapshot"]}
        boot = background.submit(guest.boot, script, **options)
        while not boot.done() and (attempt(probe).returncode or (login := attempt(ssh)).returncode):
            time.sleep(0.1)
        boot.result()
    return float(login.stdout.split()[0])
