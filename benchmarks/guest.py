"""The time that each adds to a Debian 13 guest's first boot, until ssh lets the user in.

Both are as packaged, and read the same disc. A third image, which has neither and was made with
the user and the network in it, is the baseline. Needs root, and takes several minutes.
"""

import re
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple

from benchmarks import _debian
from benchmarks._measure import Result
from system.rig import commands, debian13, wires
from system.rig.guest import Guest, iso
from system.rig.namespaces import Namespace

ROUNDS = 5
NETWORK_CONFIG = """version: 2
ethernets:
  lan: {match: {macaddress: "52:54:00:00:00:01"}, addresses: [192.0.2.2/24]}
"""
NETWORK_FILE = "[Match]\nMACAddress=52:54:00:00:00:01\n[Network]\nAddress=192.0.2.2/24\n"
# Every image comes with an RSA host key, since the search for one takes a random time.
CLOUD_CFG = "datasource_list: [NoCloud]\nssh_deletekeys: false\n"
KEEP_HOST_KEYS = "settings.provision.ssh.delete-host-keys = false\n"
WAITS = ("waiting for udev", "making the SSH host keys")
JOURNAL = "journalctl --output=short-monotonic -u ebc-apply -u systemd-networkd"
BY_HAND = """
dpkg --purge cloud-init
ssh-keygen -A
useradd --create-home --password '*' deploy
"""
NO_PACKAGES = SimpleNamespace(install=lambda root: None)


class Login(NamedTuple):
    uptime: float
    processor: float  # How much of that the guest was not idle.
    output: str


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
        wires.add_peer(network, scratch, "dhcp", "tap0", "192.0.2.1", "192.0.2.2")
        disc = iso(scratch / "dhcp.iso", _debian.seed(key), "-volid", "cidata", "-joliet", "-rock")
        by_dhcp = first_login(*guests[0], disc, network, scratch / "key")
    columns = list(zip(*rounds, strict=True))
    for name, logins in zip(("this suite", "cloud-init", "neither"), columns, strict=True):
        times = [login.uptime for login in logins]
        detail = f"{min(times):.1f} to {max(times):.1f} s"
        yield Result(f"first login, with {name}", statistics.median(times), "s", None, detail)
    yield added("time added / cloud-init", rounds, "uptime", 0.40)
    yield added("  processor time", rounds, "processor")
    for wait in WAITS:
        found = (re.search(rf"{wait} took (\S+) s", login.output) for login in columns[0])
        yield Result(f"  {wait}", statistics.median(float(x[1]) if x else 0 for x in found), "s")
    up, leased = (
        float(re.search(rf"\[ *(\S+)\].* e\w+: {event}", by_dhcp.output)[1])
        for event in ("Link UP", "DHCPv4 address")
    )
    yield Result("  a lease, in one boot with DHCP", leased - up, "s")


def added(name, rounds, clock, limit=None):
    """Return the ratio of the medians. The detail has the range of the rounds' own ratios."""
    times = [[getattr(login, clock) for login in each] for each in rounds]
    ours, theirs, neither = map(statistics.median, zip(*times, strict=True))
    each = [(a - base) / (b - base) for a, b, base in times]
    detail = (
        f"{ours - neither:.1f} s / {theirs - neither:.1f} s; {min(each):.2f} to {max(each):.2f}"
    )
    return Result(name, (ours - neither) / (theirs - neither), "x", limit, detail)


def images(scratch, key):
    """Each guest, with a script that waits for the end of its first boot and checks the work."""

    def image(name, packages, *subpackages):
        (scratch / name).mkdir()
        return Guest(scratch / name, debian13.image(), packages, *subpackages)

    ours = image("ours", _debian.packages(), "generic", "cloud")
    theirs, neither = image("theirs", NO_PACKAGES), image("neither", NO_PACKAGES)
    ours.write("/etc/early-boot-config/user-data.d/90-benchmark.toml", KEEP_HOST_KEYS)
    theirs.write("/etc/cloud/cloud.cfg.d/90-benchmark.cfg", CLOUD_CFG)
    debian13.inside(neither.root, BY_HAND)
    neither.write("/home/deploy/.ssh/authorized_keys", key)
    neither.write("/etc/systemd/network/lan.network", NETWORK_FILE)
    check = f"test \"$({_debian.CHECK})\" = '{_debian.OUTCOME}'"
    return [
        (ours, f"early-boot-config status --wait; {check}; {JOURNAL}"),
        (theirs, f"systemctl start cloud-init.target; {check}"),
        (neither, ""),
    ]


def first_login(guest, script, disc, network, key):
    """Boot, and return the times at which ssh first runs a command."""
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
        output = boot.result().output
    uptime, idle = map(float, login.stdout.split())
    return Login(uptime, uptime - idle, output)
