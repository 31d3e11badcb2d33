"""Guests under systemd-networkd, which is installed but not enabled, on taps in a namespace."""

import json

import pytest

from support.node import USER_DATA
from support.platforms import URL as URL_VARIABLE
from system.rig import wires
from system.rig.guest import iso

pytestmark = pytest.mark.long

INCLUDED = f'settings.provision.files."/etc/downloaded".contents.source = "{wires.URL}/payload"'
CHANGE = """
cat >/run/change.toml <<END
[settings.provision.network.ethernets.lan]
match.macaddress = "52:54:00:00:00:01"
set-name = "uplink"
addresses = ["192.0.2.8/24"]
END
section change; ebc-apply --phase network /run/change.toml
section changed; ping -c1 -W5 192.0.2.1 >/dev/null; ip -brief -4 address; ls /sys/class/net
"""


def test_a_seeds_network_carries_an_include_and_a_download_and_lasts(new_guest, private, tmp_path):
    wires.add_three_taps(private, tmp_path)
    wires.serve_files(private, tmp_path, {"included": INCLUDED, "payload": "through the tap"})
    seed = {"user-data": f"#include\n{wires.URL}/included\n", "meta-data": "instance-id: one\n"}
    seed["network-config"] = wires.NETWORK_CONFIG
    disc = iso(tmp_path / "seed.iso", seed, "-J", "-r", "-V", "cidata")
    guest = new_guest("nocloud", "apply")
    script = (
        f"{wires.PROBE}section started; started\nsection status; early-boot-config status || true\n"
    )
    first = guest.boot(f"{script}section file; cat /etc/downloaded", cdroms=[disc], network=private)
    wires.assert_all_is_up(first)
    assert first.section("file") == "through the tap"
    assert "apply (network): ok" in first.section("status")

    second = guest.boot(script + CHANGE, network=private)
    wires.assert_all_is_up(second)
    assert second.section("started") == ""
    changed = second.section("changed").split()
    assert {"uplink", "192.0.2.8/24"} <= set(changed), second.output
    assert not {"lan0", "192.0.2.7/24"} & set(changed)
    assert {"bond0", "vlan100"} <= set(changed)  # Another origin gave these.


def test_the_fallback_reaches_a_service_whose_network_then_takes_over(new_guest, private, tmp_path):
    tap = private.add_tap(f"{wires.HOST}/24")
    wires.add_peer(private, tmp_path, "dhcp", tap, wires.HOST, "192.0.2.50")
    links = [{"id": "tap7", "type": "ovs", "ethernet_mac_address": private.taps[tap]}]
    static = {"type": "ipv4", "link": "tap7", "ip_address": "192.0.2.9", "netmask": "255.255.255.0"}
    documents = {
        "meta_data.json": '{"uuid": "one", "hostname": "web-1"}',
        "network_data.json": json.dumps({"links": links, "networks": [static]}),
        "user_data": INCLUDED,
    }
    files = {f"openstack/latest/{name}": text for name, text in documents.items()}
    wires.serve_files(private, tmp_path, files | {"payload": "through the tap"})
    boot = new_guest("openstack", "cloud").boot(
        """
        section file; cat /etc/downloaded || true
        section files; ls /etc/systemd/network
        section addresses; ip -brief -4 address
        section journal; journalctl -b -o short-monotonic --no-hostname
        """,
        smbios=["type=1,product=OpenStack Nova"],
        kernel_args=f"systemd.setenv={URL_VARIABLE}={wires.URL}",
        network=private,
    )
    assert boot.section("file") == "through the tap", boot.output
    assert boot.section("files") == "10-early-boot-config-nic0.network"
    assert "192.0.2.50" not in boot.section("addresses")
    log = next(tmp_path.glob("python*.log")).read_text().splitlines()
    clients = {line.split()[6]: line.split()[0] for line in log if '"GET' in line}
    assert clients["/openstack/latest/user_data"] == "192.0.2.50"
    assert clients["/payload"] == "192.0.2.9"


def test_the_fallback_carries_a_network_file_and_then_yields_to_it(new_guest, private, tmp_path):
    tap = private.add_tap(f"{wires.HOST}/24")
    wires.add_peer(private, tmp_path, "dhcp", tap, wires.HOST, "192.0.2.50")
    static = f"[Match]\nMACAddress={private.taps[tap]}\n[Network]\nAddress=192.0.2.7/24\n"
    wires.serve_files(private, tmp_path, {"static": static})
    entry = 'settings.provision.files."/etc/systemd/network/20-static.network"'
    files = {USER_DATA: f'{entry}.contents.source = "{wires.URL}/static"'}
    boot = new_guest("metal", "cloud", files=files).boot(
        """
        for n in $(seq 30); do ip -4 address | grep -q 192.0.2.7/ && break; sleep 1; done
        section files; ls /etc/systemd/network
        section addresses; ip -brief -4 address
        """,
        network=private,
    )
    assert boot.section("files") == "20-static.network", boot.output
    assert "192.0.2.7/24" in boot.section("addresses")
    assert "192.0.2.50" not in boot.section("addresses")


def test_the_fallback_finds_the_link_with_dhcp_and_netplan_gets_its_part(
    new_guest, base_system, private, tmp_path
):
    private.add_tap()
    wires.add_peer(
        private, tmp_path, "dhcp", private.add_tap(f"{wires.HOST}/24"), wires.HOST, "192.0.2.50"
    )
    third = private.taps[private.add_tap("198.51.100.1/24")]
    network = f"""
    ethernets:
      lan: {{match: {{macaddress: "{third}"}}, addresses: [198.51.100.7/24], emit-lldp: true}}
    tunnels:
      gre1: {{mode: gre, local: 198.51.100.7, remote: 198.51.100.1, key: top-secret}}
    """
    seed = {"meta-data": "local-hostname: web-1\n", "user-data": "", "network-config": network}
    guest = new_guest("nocloud", "cloud")
    wires.add_package(guest, base_system, "netplan.io")
    boot = guest.boot(
        """
        section addresses; ip -brief -4 address
        section files; ls /etc/netplan; cat /etc/resolv.conf /run/systemd/network/*
        section status; early-boot-config status || true
        section journal; journalctl -b -o short-monotonic --no-hostname
        """,
        cdroms=[iso(tmp_path / "seed.iso", seed, "-J", "-r", "-V", "cidata")],
        network=private,
        timeout=600,
    )
    assert {"192.0.2.50/24", "198.51.100.7/24"} <= set(boot.section("addresses").split()), (
        boot.output
    )
    files = boot.section("files").splitlines()
    assert {"90-early-boot-config-lan.yaml", "EmitLLDP=true", "nameserver 192.0.2.1"} <= set(files)
    assert "tunnels.gre1 is left out" in boot.section("status") and "top-secret" not in boot.output
    assert wires.names_heard(tmp_path)[-1] == "web-1"
