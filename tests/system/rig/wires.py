"""Servers for a guest, on the taps of a private namespace, and a network that needs them all."""

import sys
from pathlib import Path

from system.rig import cache
from system.rig.commands import run

HOST = "192.0.2.1"
URL = f"http://{HOST}:8000"
# The MAC addresses have only digits and no quotes, so YAML 1.1 would take them for numbers.
NETWORK_CONFIG = """
version: 2
ethernets:
  lan:
    match: {macaddress: 52:54:00:00:00:01}
    set-name: lan0
    mtu: 1400
    addresses: [192.0.2.7/24, "2001:db8::7/64"]
    routes: [{to: 203.0.113.0/24, via: 192.0.2.1, metric: 50}]
  one: {match: {macaddress: 52:54:00:00:00:02}}
  two: {match: {macaddress: 52:54:00:00:00:03}}
bonds:
  bond0:
    interfaces: [one, two]
    parameters: {mode: active-backup, mii-monitor-interval: 100}
vlans:
  vlan100: {id: 100, link: bond0, addresses: [198.51.100.7/24]}
"""
PROBE = """
section ping
for n in $(seq 60); do ping -c1 -W1 198.51.100.1 >/dev/null 2>&1 && break; sleep 1; done
ping -c1 -W5 198.51.100.1 | grep -o '1 received' || true
ping -c1 -W5 192.0.2.1 | grep -o '1 received' || true
section addresses; ip -brief address
section lan; ip link show lan0 || true; ip route
section members; cat /sys/class/net/bond0/bonding/slaves || true
section failed; systemctl --failed --no-legend
section journal; journalctl -b -o short-monotonic --no-hostname
"""


def serve_files(namespace, folder, files):
    for name, content in files.items():
        (folder / "www" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "www" / name).write_text(content)
    namespace.start(folder, sys.executable, "-m", "http.server", "-b", HOST, "-d", "www", "8000")


def add_peer(namespace, folder, *arguments):
    namespace.start(folder, sys.executable, Path(__file__).with_name("wire_peer.py"), *arguments)


def names_heard(folder):
    """The host names that the DHCP peer has been told, in order."""
    lines = (line for log in folder.glob("python*.log") for line in log.read_text().splitlines())
    return [line.removeprefix("name: ") for line in lines if line.startswith("name: ")]


def add_package(guest, base_system, name):
    """Unpack a Debian package into the guest, with what it needs that the guest lacks."""

    def build(folder):
        (folder / "partial").mkdir()
        status = f"-oDir::State::status={base_system}/root/var/lib/dpkg/status"
        flags = ("--download-only", "--no-install-recommends", "-y", f"-oDir::Cache={folder}")
        run("apt-get", "install", *flags, "-oDir::Cache::archives=.", status, name)

    unpack = 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2"'
    for package in cache.cached(name, base_system.name, build).glob("*.deb"):
        run("sh", "-c", unpack, "sh", package, guest.root)
    run("ldconfig", "-r", guest.root)


def add_three_taps(namespace, folder):
    """What NETWORK_CONFIG expects."""
    namespace.add_tap(f"{HOST}/24")
    for _ in range(2):
        add_peer(namespace, folder, "vlan", namespace.add_tap(), "198.51.100.1", "100")


def assert_all_is_up(boot):
    story = boot.output
    assert boot.section("ping").splitlines() == ["1 received"] * 2, story
    assert "192.0.2.7/24 2001:db8::7/64" in boot.section("addresses"), story
    assert "mtu 1400" in boot.section("lan"), story
    assert "203.0.113.0/24 via 192.0.2.1 dev lan0 proto static metric 50" in boot.section("lan")
    assert len(boot.section("members").split()) == 2, story
    assert boot.section("failed") == "", story
