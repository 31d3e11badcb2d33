"""A guest under NetworkManager, with its network in the image's own settings and no seed."""

import json

import pytest

from ebc_core.userdata.formats import yaml_reader
from ebc_core.userdata.formats.network.translate import translate
from support.node import DEFAULTS, USER_DATA
from system.rig import wires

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
echo 'settings.network.hostname = "renamed"' >/run/name.toml
section renamed; ebc-apply /run/name.toml; sleep 15; ip -brief -4 address
"""


def test_a_waiting_gather_gets_the_images_network(new_guest, base_system, private, tmp_path):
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
    wires.add_package(guest, base_system, "network-manager")
    first = guest.boot(f"{wires.PROBE}section motd; cat /etc/motd", network=private, timeout=900)
    wires.assert_all_is_up(first)
    assert first.section("motd") == "through the tap"

    second = guest.boot(wires.PROBE + CHANGE, network=private, timeout=900)
    wires.assert_all_is_up(second)
    changed = second.section("changed").split()
    assert {"192.0.2.50/24", "early-boot-config-fallback.nmconnection"} <= set(changed), changed
    assert not {"192.0.2.7/24", "bond0", "vlan100"} & set(changed)
    assert wires.names_heard(tmp_path)[-1] == "renamed", second.output
    assert "192.0.2.50/24" in second.section("renamed")
