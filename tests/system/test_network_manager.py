"""A guest under NetworkManager, with its network in the image's own settings and no seed."""

import json

import pytest

from ebc_core.userdata.formats import yaml_reader
from ebc_core.userdata.formats.network.translate import translate
from support.node import DEFAULTS, USER_DATA
from system.rig import cache, wires
from system.rig.commands import run

pytestmark = pytest.mark.long

CHANGE = """
cat >/run/change.toml <<END
[settings.provision.network]
fallback = true
END
early-boot-config reset; cp /run/change.toml /local/user-data-defaults.toml
rm /var/lib/bottlerocket/user-data.toml; early-boot-config; ebc-apply --phase network
for n in $(seq 60); do ip address | grep -q 192.0.2.50 && break; sleep 1; done
section changed; ip -brief -4 address; ls /sys/class/net /etc/NetworkManager/system-connections
"""


@pytest.fixture(scope="session")
def packages(base_system):
    """NetworkManager, and what it needs that the guest lacks."""

    def build(folder):
        (folder / "partial").mkdir()
        status = f"-oDir::State::status={base_system}/root/var/lib/dpkg/status"
        flags = ("--download-only", "--no-install-recommends", "-y", f"-oDir::Cache={folder}")
        run("apt-get", "install", *flags, "-oDir::Cache::archives=.", status, "network-manager")

    return cache.cached("network-manager", base_system.name, build)


def test_a_waiting_gather_gets_the_images_network(new_guest, packages, private, tmp_path):
    wires.add_three_taps(private, tmp_path)
    wires.add_peer(private, tmp_path, "dhcp", "tap0", wires.HOST, "192.0.2.50")
    wires.serve_files(private, tmp_path, {"merged": 'settings.motd = "through the tap"'})
    network = translate(yaml_reader.loads(wires.NETWORK_CONFIG), pytest.fail)
    merge = {"version": "3.4.0", "config": {"merge": [{"source": f"{wires.URL}/merged"}]}}
    files = {
        DEFAULTS: json.dumps({"settings": {"provision": {"network": network}}}),
        USER_DATA: json.dumps({"ignition": merge}),
    }
    guest = new_guest("metal", "apply", files=files)
    unpack = 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2"'
    for package in packages.glob("*.deb"):
        run("sh", "-c", unpack, "sh", package, guest.root)
    first = guest.boot(f"{wires.PROBE}section motd; cat /etc/motd", network=private, timeout=900)
    wires.assert_all_is_up(first)
    assert first.section("motd") == "through the tap"

    second = guest.boot(wires.PROBE + CHANGE, network=private, timeout=900)
    wires.assert_all_is_up(second)
    changed = second.section("changed").split()
    assert {"192.0.2.50/24", "early-boot-config-fallback.nmconnection"} <= set(changed), changed
    assert not {"192.0.2.7/24", "bond0", "vlan100"} & set(changed)
