"""Both renderers, against netplan's own generator. It is unpacked, and runs in a namespace."""

import re

import pytest

from support.netplan_cases import CASES, ONLY_NETWORKD
from support.network import NETWORK_MANAGER, NETWORKD, add_manager, add_netplan, rendered
from system.rig.cache import unpacked
from system.rig.commands import run

# Where our keyfiles differ on purpose: a pattern for a line, and what it is compared as.
ONLY_OURS = {
    "(id=early-boot-config-|uuid=).*": "",
    "autoconnect-priority=120": "",  # To beat the image's own profile.
    "autoconnect-slaves=1": "",  # The members follow when a bond is brought up again.
    "multi-connect=3": "",  # A pattern is for every link that it matches, as under networkd.
    "dhcp-client-id=mac": "",  # netplan 0.106 drops dhcp-identifier.
    "addr-gen-mode=eui64": "",  # A cloud lets only this SLAAC address through.
    r"\[bridge\]\nstp=false": "",  # The default under networkd.
}
ONLY_THEIRS = {
    "id=netplan-.*": "",
    "wake-on-lan=0": "",  # We leave the link's own setting alone.
    "wake-on-lan=1": "wake-on-lan=64",  # 1 is "the default", and 64 is the magic packet.
    "method=link-local": "method=disabled",  # As under networkd, no 169.254 address is made up.
    r"\[bridge\]\nstp=false": "",
}
KEY = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3I="
FOR_NETPLAN = {
    "wifi": "wifis: {w0: {dhcp4: yes, access-points: {'0123': {password: 00000000}, open: {}}}}",
    "wireguard": f"tunnels: {{wg0: {{mode: wireguard, key: {KEY}, port: 51820, peers: "
    f"[{{keys: {{public: {KEY}}}, allowed-ips: [10.0.0.0/8], keepalive: 25}}]}}}}",
    "vrf": "ethernets: {e: {}}\ntunnels: {x: {mode: vxlan, id: 7, link: e, mac-learning: no}}\n"
    "bridges: {b: {interfaces: [x], parameters: {}}}\nvrfs: {r: {table: 7, interfaces: [b]}}",
    "options": "ethernets: {e: {dhcp4: yes, emit-lldp: yes, large-receive-offload: off}}",
}


@pytest.fixture(scope="session")
def netplan():
    return unpacked("netplan.io", "libnetplan0", "libglib2.0-0", "libyaml-0-2")


def _generate(netplan, root):
    # The generator asks udev to reload, so it must not see this machine's /run.
    hide = ("unshare", "--mount", "--net", "sh", "-c", 'mount -t tmpfs none /run && exec "$@"', "-")
    libraries = f"LD_LIBRARY_PATH={next(netplan.glob('usr/lib/*-linux-gnu'))}"
    run(*hide, "env", libraries, netplan / "usr/libexec/netplan/generate", "--root-dir", root)


def both(node, netplan, tmp_path, text, renderer, unit):
    """Our files and netplan's, by name, each as a sorted list of sections."""
    body = f"version: 2\nrenderer: {renderer}\n{text}"
    document = "network:\n" + re.sub(r"(?m)^", "  ", body)
    add_manager(node, unit)
    node.run("ebc-apply", "--phase", "network", "-", stdin=f"#cloud-config\n{document}")
    (folder := tmp_path / "theirs/etc/netplan").mkdir(parents=True)
    (folder / "a.yaml").write_text(document)
    _generate(netplan, tmp_path / "theirs")
    theirs = {
        path.name.partition("netplan-")[2]: path.read_text()
        for pattern in ("systemd/network/*", "NetworkManager/system-connections/*")
        for path in (tmp_path / "theirs/run").glob(pattern)
    }
    # netplan also sets an MTU through udev. Such a file would replace the link's naming policy.
    theirs = {
        name: text
        for name, text in theirs.items()
        if not name.endswith(".link") or re.search(r"(?m)^(Name=|WakeOnLan=magic)", text)
    }
    return _parsed(rendered(node), ONLY_OURS), _parsed(theirs, ONLY_THEIRS)


def _parsed(files, differences):
    parsed = {}
    for name, text in files.items():
        for line, replacement in differences.items() if name.endswith(".nmconnection") else ():
            text = re.sub(rf"(?m)^{line}$", replacement, text)
        found = re.findall(r"(?ms)^\[([\w-]+)\]\n(.*?)(?=^\[|\Z)", text)
        sections = ((head, sorted(filter(None, body.split("\n")))) for head, body in found)
        parsed[name] = sorted(section for section in sections if section[1])
    return parsed


@pytest.mark.parametrize("case", CASES | ONLY_NETWORKD)
def test_networkd(node, netplan, tmp_path, case):
    text = (CASES | ONLY_NETWORKD)[case]
    ours, theirs = both(node, netplan, tmp_path, text, "networkd", NETWORKD)
    assert ours and ours == theirs


@pytest.mark.parametrize("case", CASES)
def test_network_manager(node, netplan, tmp_path, case):
    ours, theirs = both(node, netplan, tmp_path, CASES[case], "NetworkManager", NETWORK_MANAGER)
    assert ours and ours == theirs


@pytest.mark.parametrize("case", FOR_NETPLAN)
def test_netplan_makes_the_same_of_our_file_as_of_the_original(node, netplan, tmp_path, case):
    add_netplan(node)
    assert not both(node, netplan, tmp_path, FOR_NETPLAN[case], "networkd", NETWORKD)[0]
    _generate(netplan, node.root)
    ours, theirs = (
        {path.name: path.read_text() for path in root.glob("run/*/**/*.[cln]*") if path.is_file()}
        for root in (node.root, tmp_path / "theirs")
    )
    assert any(name.endswith(".network") for name in ours) and ours == theirs
