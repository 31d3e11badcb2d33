"""Wi-Fi, and the kinds and options that go to netplan or are refused by name."""

import pytest
import yaml

from ebc_core.runtime.errors import Failure
from support.network import (
    MAC,
    NETWORK_MANAGER,
    NETWORKD,
    add_link,
    add_manager,
    add_netplan,
    apply_network,
    from_platform,
    rendered,
)
from support.seeds import MEDIA, write_files

WIFI = """
wifis:
  renderer: NetworkManager
  wlan0:
    dhcp4: true
    regulatory-domain: GB
    access-points:
      Caf\u00e9; 1: {password: "01234567 \\\\"}
      open:
"""
KEY = "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0LXNlY3I="
TUNNELS = f"""
ethernets:
  eth0: {{dhcp4: true}}
  eth1: {{addresses: [192.0.2.7/24], emit-lldp: true}}
  eth2: {{}}
tunnels:
  wg0: {{mode: wireguard, keys: {{private: {KEY}}}, peers: [{{keys: {{shared: {KEY}}}}}]}}
  vx0: {{mode: vxlan, id: 7, link: eth2}}
bridges: {{br0: {{interfaces: [vx0]}}}}
"""


def netplans(node):
    paths = sorted((node / "/etc/netplan").glob("*"))
    assert all(path.stat().st_mode & 0o777 == 0o600 for path in paths)
    return {path.stem[21:]: yaml.safe_load(path.read_text())["network"] for path in paths}


def test_a_machine_with_only_wifi_gets_its_profiles_under_plain_network_manager(node):
    add_manager(node, NETWORK_MANAGER)
    (node / "/sys/class/net").mkdir(parents=True)
    node.write("/local/user-data-defaults.toml", "settings.provision.network.fallback = true")
    write_files(node, f"{MEDIA}/cidata", {"meta-data": "", "network-config": WIFI})
    log = node.ebc("--variant", "nocloud", "boot").stderr
    assert "warn" not in log and "01234567" not in log
    home, other = rendered(node)["wlan0.nmconnection"], rendered(node)["wlan0,2.nmconnection"]
    assert "ssid=67;97;102;195;169;59;32;49;\n" in home and "psk=01234567\\s\\\\\n" in home
    assert "ssid=open\n" in other and "wifi-security" not in other
    (country,) = (node / "/etc/modprobe.d").iterdir()
    assert "ieee80211_regdom=GB" in country.read_text()
    apply_network({})
    assert not rendered(node) and not country.exists()


@pytest.mark.parametrize(
    ("point", "security"),
    [
        (f'password: "{"ab" * 32}"', f"[wifi-security]\nkey-mgmt=wpa-psk\npsk={'ab' * 32}\n"),
        ("auth: {key-management: none}", ""),
    ],
)
def test_raspberry_pi_imagers_network_suits_a_model_without_ethernet(node, point, security):
    add_manager(node, NETWORK_MANAGER)
    add_link(node, "wlan0", MAC, carrier=False, driver="brcmfmac")
    node.write("/sys/class/net/wlan0/uevent", "DEVTYPE=wlan\n")
    network, warnings = from_platform(
        "ethernets: {eth0: {dhcp4: true, dhcp6: true, optional: true}}\n"
        "wifis: {wlan0: {dhcp4: true, optional: true, regulatory-domain: 'NO',\n"
        f"  access-points: {{Home: {{hidden: true, {point}}}}}}}}}"
    )
    assert warnings + apply_network(network | {"fallback": True}) == []
    assert list(rendered(node)) == ["eth0.nmconnection", "wlan0.nmconnection"]
    sections = rendered(node)["wlan0.nmconnection"].replace("\n\n", "\n")
    assert f"ssid=Home\nmode=infrastructure\nhidden=true\n{security}[ipv4]\n" in sections


def test_the_boot_does_not_wait_for_a_cable_beside_wifi(node):
    add_manager(node, NETWORKD)
    add_netplan(node)
    add_link(node, "eth0", MAC, carrier=False)
    apply_network({"fallback": True, "wifis": from_platform(WIFI)[0]["wifis"]})
    assert "RequiredForOnline=no" in rendered(node)["fallback.network"]
    assert netplans(node)["wlan0"]["wifis"]["renderer"] == "networkd"


def test_netplan_gets_only_what_needs_it_with_the_entries_that_are_tied_to_that(node):
    add_manager(node, NETWORKD)
    add_netplan(node)
    assert apply_network(from_platform(TUNNELS)[0]) == []
    assert list(rendered(node)) == ["eth0.network"]
    files = netplans(node)
    assert list(files) == ["eth1", "vx0", "wg0"]
    assert list(files["vx0"]) == ["version", "ethernets", "bridges", "tunnels"]
    assert files["wg0"]["tunnels"]["wg0"]["keys"] == {"private": KEY}
    apply_network({})
    assert not netplans(node)


def test_without_netplan_each_is_refused_by_name(node):
    add_manager(node, NETWORKD)
    network = from_platform(TUNNELS + WIFI)[0]
    del network["renderer"]
    with pytest.raises(Failure, match=r"tunnels\.wg0 needs netplan, which this image lacks"):
        apply_network(network, strict={"wg0"})
    assert not rendered(node)
    names = [each.split()[0].partition("network.")[2] for each in apply_network(network)]
    assert names == ["ethernets.eth1.emit-lldp", "wifis.wlan0", "tunnels.wg0", "tunnels.vx0"]
    assert list(rendered(node)) == ["eth0.network", "eth1.network", "eth2.network"]
    assert "192.0.2.7/24" in rendered(node)["eth1.network"]


def test_skip_keys_makes_the_refusal_a_warning(node):
    add_manager(node, NETWORKD)
    text = "#cloud-config\nnetwork: {vrfs: {a: {table: 7}}, ethernets: {eth0: {dhcp4: true}}}\n"
    command = ("ebc-apply", "--phase", "network", "-")
    assert "vrfs.a needs netplan" in node.run(*command, stdin=text, code=1).stderr
    text += "early_boot_config: {skip_keys: [network.vrfs]}"
    assert "vrfs.a is left out" in node.run(*command, stdin=text).stderr
    assert list(rendered(node)) == ["eth0.network"]


@pytest.mark.slow
@pytest.mark.parametrize("manager", [NETWORKD, NETWORK_MANAGER])
def test_passwords_and_keys_are_hidden(node, tmp_path, manager):
    add_manager(node, manager)
    add_netplan(node)
    text = (TUNNELS + WIFI).replace("\n", "\n  ")
    write_files(node, f"{MEDIA}/cidata", {"meta-data": "", "network-config": text})
    (tmp_path / "user-data").write_text(f"#cloud-config\nnetwork:{text}")
    runs = [
        node.ebc("plan", "--variant", "metal", tmp_path / "user-data"),
        node.ebc("--variant", "nocloud", "boot"),
    ]
    runs += [node.ebc("show", "--variant", "nocloud", "--explain"), node.ebc("status")]
    assert "wg0" in runs[0].stdout and "wg0" in runs[2].stdout
    everything = "".join(each.stdout + each.stderr for each in runs)
    assert KEY not in everything and "01234567" not in everything
    holders = [p for p in node.root.rglob("*") if p.is_file() and KEY.encode() in p.read_bytes()]
    assert [p.name for p in holders if p.stat().st_mode & 0o044] == ["network-config"]


def test_network_online_waits_for_our_links_beside_netplans(node):
    add_manager(node, NETWORKD)
    add_netplan(node)
    folder = node / "/etc/systemd/system/systemd-networkd-wait-online.service.d"
    tunnel = {"tunnels": {"vx0": {"mode": "vxlan", "id": 7}}}
    ours = {"ethernets": {"eth0": {"dhcp4": True}}}
    apply_network(ours | tunnel)
    (drop_in,) = folder.iterdir()
    assert drop_in.name > "10-netplan.conf"
    assert drop_in.read_text().endswith("=/usr/lib/systemd/systemd-networkd-wait-online\n")
    for alone in (tunnel, ours):
        apply_network(alone)
        assert not drop_in.exists()
