"""The network phase and the offline pass, under a scratch root. netplan judges the files' text."""

import json
import shutil

import pytest

from ebc_apply.run import run
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.network_files import NETWORKD_PREFIX
from ebc_core.schema.validation import validated
from support.network import (
    MAC,
    NETWORK_MANAGER,
    NETWORKD,
    OTHER_MAC,
    add_link,
    add_manager,
    rendered,
)
from support.node import REPOSITORY, USER_DATA
from support.seeds import MEDIA, write_files

DUE = "/var/lib/early-boot-config/due/network"
LAN = f'ethernets.lan = {{ match.macaddress = "{MAC}", addresses = ["192.0.2.7/24"] }}\n'
SEED_NETWORK = f"""
version: 1
config:
- type: physical
  name: eth0
  mac_address: {MAC}
  subnets: [{{type: static, address: 192.0.2.9/24, gateway: 192.0.2.1}}]
"""


@pytest.fixture
def machine(node):
    add_link(node, "ens3", MAC)
    add_link(node, "ens4", OTHER_MAC)
    add_manager(node, NETWORKD)
    return node


@pytest.fixture
def configure(tmp_path, capfd):
    """configure(toml): the phase, in this process, on a file. Gives what it logged."""

    def apply(text, dry_run=False):
        (tmp_path / "network.toml").write_text(f"[settings.provision.network]\n{text}")
        run(str(tmp_path / "network.toml"), only="network", dry_run=dry_run)
        return "".join(capfd.readouterr())

    return apply


@pytest.fixture
def deliver(node, capfd):
    """deliver(platform, user): the phase as at boot, after a gather of two networks."""

    def apply(platform, user=None):
        from ebc_core.settings.settings_json import Layer
        from ebc_orchestrator.run import deliver

        layers = [Layer("35", "", {"platform": {}, "provision": {"network": platform}})]
        layers += [Layer("40", "", {"provision": {"network": user}})] if user else []
        deliver(layers, validated(layers), None, None)
        run(only="network")
        return capfd.readouterr().err

    return apply


def by_mac(mac, **keys):
    return {"match": {"macaddress": mac}, **(keys or {"dhcp4": True})}


def test_only_our_files_are_replaced_and_dropped_ones_are_removed(machine, configure):
    theirs = machine.write("/etc/systemd/network/50-theirs.network", "[Match]\nName=x\n")
    lookalike = machine.write(f"{NETWORKD_PREFIX}mine.network", "[Match]\nName=y\n")
    vlan = 'vlans.v7 = { id = 7, link = "lan" }'
    assert "create" in configure(LAN + vlan, dry_run=True)
    assert list(rendered(machine)) == ["mine.network"]
    configure(LAN + vlan)
    assert set(rendered(machine)) == {"mine.network", "lan.network", "v7.netdev", "v7.network"}
    assert "0 changes" in configure(LAN + vlan)
    configure(LAN)
    assert "VLAN" not in rendered(machine)["lan.network"] and len(rendered(machine)) == 2
    with pytest.raises(Failure, match=r"mine\.network was not written by early-boot-config"):
        configure("ethernets.mine.dhcp4 = true")
    configure("")
    assert list(rendered(machine)) == ["mine.network"]
    assert theirs.exists() and lookalike.read_text() == "[Match]\nName=y\n"


@pytest.mark.parametrize(
    ("managers", "renderer", "name"),
    [
        ({NETWORKD: True, NETWORK_MANAGER: False}, "", "lan.network"),
        ({NETWORKD: False, NETWORK_MANAGER: True}, "", "lan.nmconnection"),
        ({NETWORKD: True, NETWORK_MANAGER: True}, 'renderer = "networkd"', "lan.network"),
        ({NETWORKD: False, NETWORK_MANAGER: True}, 'renderer = "networkd"', "lan.nmconnection"),
        ({NETWORKD: False}, "", "lan.network"),
        ({NETWORK_MANAGER: False}, "", "lan.nmconnection"),
    ],
)
def test_the_manager_is_the_enabled_one_or_is_enabled(node, configure, managers, renderer, name):
    for unit, enabled in managers.items():
        add_manager(node, unit, enabled)
    configure(LAN + renderer)
    assert list(rendered(node)) == [name]
    enabled = {link.name for link in (node / "/etc/systemd/system").glob("*.wants/*")}
    assert enabled == ({unit for unit in managers if managers[unit]} or set(managers))
    (path,) = (node / "/etc").rglob(f"*-{name}")
    assert path.stat().st_mode & 0o777 == (0o644 if name == "lan.network" else 0o600)


@pytest.mark.parametrize("has_file", [False, True])
def test_networkd_is_enabled_if_netplan_will_not_start_it_again(node, configure, has_file):
    """netplan's generator starts it only while it has a file, and cloud-init's may be gone."""
    add_manager(node, NETWORKD, enabled=False)
    (wants := node / "/run/systemd/generator/multi-user.target.wants").mkdir(parents=True)
    (wants / NETWORKD).symlink_to(f"/usr/lib/systemd/system/{NETWORKD}")
    if has_file:
        node.write("/etc/netplan/60-image.yaml", "network: {ethernets: {eth7: {dhcp4: true}}}")
    configure(LAN)
    assert bool(list(node.root.glob(f"etc/systemd/system/*.wants/{NETWORKD}"))) != has_file


def test_without_a_manager_user_data_fails_and_the_platform_warns(node, deliver):
    network = {"ethernets": {"eth0": {"dhcp4": True}}}
    assert "warn: the network is not configured" in deliver(network)
    with pytest.raises(Failure, match="neither systemd-networkd nor NetworkManager"):
        deliver({}, network)


def test_a_missing_mac_is_named_with_those_that_the_machine_has(machine, deliver):
    absent = {"ethernets": {"lan": by_mac("52:54:00:00:00:99")}}
    sentence = f"52:54:00:00:00:99 that this machine does not have; it has ens3 ({MAC}), ens4"
    with pytest.raises(Failure) as failure:
        deliver({}, absent)
    assert sentence in str(failure.value) and not rendered(machine)
    assert sentence in deliver(absent | {"fallback": True})
    assert "fallback.network" in rendered(machine)


def test_user_data_beats_the_platform_on_a_link(machine, deliver):
    platform = {"ethernets": {"nic0": by_mac(MAC), "nic1": by_mac(OTHER_MAC)}}
    deliver(platform, {"ethernets": {"nic0": {"mtu": 1400}, "ens4": {"dhcp6": True}}})
    assert list(rendered(machine)) == ["ens4.network", "nic0.network"]
    assert "MTUBytes=1400" in rendered(machine)["nic0.network"]
    deliver(platform, {"ethernets": {"nic1": False}})
    assert list(rendered(machine)) == ["nic0.network"]
    deliver(platform, {"from-platform": False})
    assert not rendered(machine)


def test_other_settings_without_a_network_leave_the_boots_alone(machine, deliver, configure):
    deliver({"ethernets": {"nic0": by_mac(MAC)}})
    configure("")
    assert list(rendered(machine)) == ["nic0.network"]
    deliver({})
    assert not rendered(machine)


@pytest.mark.parametrize(
    ("links", "chosen"),
    [
        ({"eth0": False, "ens10": True, "ens9": True}, "ens9"),
        ({"ens3": True, "eth0": True}, "eth0"),
        ({"veth1": True, "ens3": False}, "ens3"),
    ],
)
def test_the_fallback_takes_one_link(node, configure, links, chosen):
    add_manager(node, NETWORKD)
    macs = {name: f"52:54:00:00:01:0{number}" for number, name in enumerate(links)}
    for name, carrier in links.items():
        add_link(node, name, macs[name], carrier)
    configure("fallback = true")
    ((name, text),) = rendered(node).items()
    assert name == "fallback.network" and macs[chosen] in text and "DHCP=yes" in text


@pytest.mark.parametrize(
    ("path", "text", "is_needed"),
    [
        ("/etc/systemd/network/a.network", "[Match]\nName=en*\n[Network]\nDHCP=yes\n", False),
        ("/usr/lib/systemd/network/a.network", "[Match]\nName=host0\n", True),
        ("/etc/netplan/a.yaml", "network:\n  ethernets:\n    ens4: {dhcp4: true}\n", False),
        (
            "/etc/netplan/a.yaml",
            "ethernets: {ens3: {match: {macaddress: 0a:00:00:00:00:00}}}",
            True,
        ),
        ("/etc/network/interfaces", "iface ens3 inet dhcp\n", False),
        ("/etc/network/interfaces", "iface lo inet loopback\n# iface ens3 inet dhcp\n", True),
        ("/proc/cmdline", "ro ip=dhcp\n", False),
    ],
)
def test_the_fallback_yields_to_the_image(machine, configure, path, text, is_needed):
    machine.write(path, text)
    configure("fallback = true")
    assert bool(rendered(machine)) == is_needed


def test_a_seeds_network_is_applied_before_its_include_is_fetched(machine, serve):
    def only_once_the_network_is_up(request):
        return (200, b'settings.motd = "hi"') if rendered(machine) else (503, "")

    server = serve(only_once_the_network_is_up)
    seed = {"user-data": f"#include\n{server.url}/a\n", "network-config": SEED_NETWORK}
    write_files(machine, f"{MEDIA}/cidata", seed)
    machine.ebc("--variant", "nocloud", "boot")
    assert "Address=192.0.2.9/24" in rendered(machine)["eth0.network"]
    assert machine.settings()["motd"] == "hi" and not (machine / DUE).exists()
    assert json.loads(machine.ebc("status", "--format=json").stdout)["phases"]["network"]


def test_the_offline_pass_runs_only_providers_that_ask_and_survives_bad_user_data(machine):
    def prints(network):
        return f"echo '{json.dumps({'json': {'provision': {'network': network}}, 'desc': ''})}'"

    note = f'echo "$(basename $0) $EARLY_BOOT_CONFIG_OFFLINE" >>{machine.root}/ran\n'
    machine.shell_provider("10-image", "# ebc-offline\n" + note + prints({"fallback": True}))
    machine.shell_provider("20-silent", note)
    machine.shell_provider("30-broken", "# ebc-offline\nexit 1")
    bad = {"ethernets": {"ens3": {"addresses": ["192.0.2"]}}}
    machine.shell_provider("40-bad", "# ebc-offline\n" + prints(bad))
    assert "addresses[0]" in machine.ebc("boot", code=1).stderr
    assert list(rendered(machine)) == ["fallback.network"]
    ran = sorted((machine / "/ran").read_text().splitlines())
    assert ran == ["10-image ", "10-image 1", "20-silent "]


def test_a_cloud_configs_own_network_is_up_for_its_include(machine, serve):
    server = serve(lambda _: (200, b'settings.motd = "hi"') if rendered(machine) else (503, ""))
    parts = [
        {"content": "#cloud-config\nnetwork: {version: 2, ethernets: {ens3: {dhcp4: true}}}\n"},
        {"content": f"#include\n{server.url}/a\n"},
    ]
    seed = {"meta-data": "", "user-data": f"#cloud-config-archive\n{json.dumps(parts)}"}
    write_files(machine, f"{MEDIA}/cidata", seed)
    machine.ebc("--variant", "nocloud", "boot")
    assert list(rendered(machine)) == ["ens3.network"] and machine.settings()["motd"] == "hi"


def test_a_boot_without_a_network_leaves_the_phase_undue(machine):
    machine.write(USER_DATA, 'settings.motd = "hi"')
    machine.ebc("--variant", "metal")
    assert not (machine / DUE).exists()


def test_the_stored_record_opens(machine, deliver):
    shutil.copytree(REPOSITORY / "tests/stored/0.2.0/network", machine.root, dirs_exist_ok=True)
    assert list(rendered(machine)) == ["lan.network"]
    deliver({})
    assert not rendered(machine)
