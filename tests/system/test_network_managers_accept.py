"""Our files, shown to the real systemd-networkd and to NetworkManager's own reader."""

import re

import pytest

from support.netplan_cases import CASES, ONLY_NETWORKD, ONLY_OURS, WIFI
from support.network import (
    NETWORK_MANAGER,
    NETWORKD,
    add_manager,
    apply_network,
    from_platform,
    rendered,
)
from system.rig.cache import unpacked
from system.rig.commands import run

WIRED = CASES | ONLY_NETWORKD | ONLY_OURS


def files_of(node, text):
    network, warnings = from_platform(text)
    assert not warnings
    apply_network(network)
    return rendered(node)


def test_networkd_takes_every_line(node, tmp_path):
    add_manager(node, NETWORKD)
    (folder := tmp_path / "network").mkdir()
    for case, text in WIRED.items():
        for name, content in files_of(node, text).items():
            (folder / f"{case}-{name}").write_text(content)
    (folder / "zz-control.network").write_text("[Match]\nName=x\n[Network]\nDHCP=maybe\n")
    script = """mount -t tmpfs none /run; mount -t tmpfs none /etc/systemd; mkdir /run/systemd
        cp -r "$1" /etc/systemd; chmod -R a+rX /etc/systemd
        SYSTEMD_LOG_TARGET=console timeout 3 /lib/systemd/systemd-networkd 2>&1 || true"""
    log = run("unshare", "--mount", "--net", "sh", "-ec", script, "-", folder)
    # A given MTU is meant to beat DHCP's. networkd 252 and 257 skip [IPoIB], against their manual.
    log = re.sub(r".*(Disabling UseMTU|section 'IPoIB').*", "", log)
    assert set(re.findall(r"([\w-]+)\.net(?:work|dev):", log)) == {"zz-control"}, log


@pytest.mark.parametrize("case", WIRED | WIFI)
def test_network_manager_takes_every_profile_and_keeps_its_keys(node, tmp_path, case):
    add_manager(node, NETWORK_MANAGER)
    folder = unpacked("network-manager", "libnm0")
    libraries = f"LD_LIBRARY_PATH={next(folder.glob('usr/lib/*-linux-gnu'))}"
    nmcli = ("env", libraries, folder / "usr/bin/nmcli", "--offline", "connection", "modify")
    profiles = [v for k, v in files_of(node, (WIRED | WIFI)[case]).items() if "nmconn" in k]
    assert profiles
    for text in profiles:
        (path := tmp_path / "profile").write_text(text)
        read = run("unshare", "--net", "sh", "-c", '"$@" connection.id x <"$0"', path, *nmcli)
        for line in re.findall(r"(?m)^(?:address\d+|dns|psk|password|key-mgmt|token)=.*", text):
            assert line.replace("\\s", " ") in read.replace("\\s", " ")
        for pattern in (r"(?m)^route\d+=[^,\n]*", r"(?m)^routing-rule\d+"):
            assert re.findall(pattern, read) == re.findall(pattern, text)
