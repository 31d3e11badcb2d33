"""The order of every package's units together, as systemd's own analysis sees it."""

import shutil
import subprocess

import pytest

from support.node import REPOSITORY

UNITS = "/usr/lib/systemd/system"
OURS = ("systemd", "cloud", "variants/*/systemd", "providers/*/systemd")
ENABLED = ("early-boot-config.service", "ebc-apply.service", "ebc-host-keys.service")
# The order that the vendors give their agents.
AGENT = "Wants=network-online.target\nAfter=network-online.target\nBefore=sshd.service"


@pytest.fixture
def has_cycle(node):
    shutil.copytree("/lib/systemd/system", node / UNITS, symlinks=True)
    for pattern in OURS:
        for folder in (REPOSITORY / "packaging").glob(pattern):
            shutil.copytree(folder, node / UNITS, dirs_exist_ok=True)

    def with_units(units):
        for name, lines in ({"sshd.service": ""} | units).items():
            node.write(f"{UNITS}/{name}", f"[Unit]\n{lines}\n[Service]\nExecStart=/bin/true\n")
        wanted = " ".join(["early-boot-config.target", "sshd.service", *ENABLED, *units])
        node.write(f"{UNITS}/multi-user.target.d/test.conf", f"[Unit]\nWants={wanted}\n")
        command = ["systemd-analyze", "verify", "--man=no", f"--root={node.root}"]
        done = subprocess.run([*command, "multi-user.target"], capture_output=True, text=True)
        return "ordering cycle" in done.stderr

    return with_units


def test_the_vendors_agents_fit_in(has_cycle):
    agents = ("google-guest-agent", "google-guest-agent-manager", "waagent", "walinuxagent")
    assert not has_cycle({f"{name}.service": AGENT for name in agents})


def test_what_waits_for_the_network_comes_after_the_files(has_cycle):
    assert has_cycle({"app.service": f"{AGENT}\nBefore=ebc-apply.service"})
