"""The fallback beside the settings' own networks, and beside another origin's."""

import json

import pytest

from ebc_apply import plan
from ebc_apply.run import run
from ebc_core.userdata.formats.network import repair, translate
from support.network import MAC, NETWORK_MANAGER, NETWORKD, OTHER_MAC, add_link, add_manager
from support.seeds import MEDIA, write_files

FALLBACK = "network.fallback = true\n"
UNIT = "/etc/systemd/network/20-a.network"
STATIC = "[Match]\nName={}\n[Network]\nAddress=192.0.2.7/24\n"
GATEWAY = "Gateway=192.0.2.1\n"
NETPLAN = "/etc/netplan/60-a.yaml"
KEYFILE = "/etc/NetworkManager/system-connections/a.nmconnection"
PROFILE = "[connection]\ntype=ethernet\ninterface-name=eth0\n[ipv4]\nmethod=manual\naddress1="
IFCFG = "/etc/sysconfig/network-scripts/ifcfg-eth0"
INTERFACES = "/etc/network/interfaces"


@pytest.fixture
def apply(node, tmp_path):
    """apply(toml): apply it, and give the link that has the fallback afterwards."""
    add_link(node, "eth0", MAC)
    add_link(node, "eth1", OTHER_MAC)
    add_manager(node, NETWORKD)

    def take(text, name="boot", only=None):
        (path := tmp_path / f"{name}.toml").write_text(f"[settings.provision]\n{text}")
        run(str(path), only=only)
        texts = "".join(each.read_text() for each in (node / "/etc").rglob("*-fallback.*"))
        return "eth0" if MAC in texts else "eth1" if OTHER_MAC in texts else None

    return take


def file(path, text):
    return f'files."{path}".contents = {json.dumps(text)}\n'


def ours(node):
    return sorted(path.name[21:-8] for path in (node / "/etc").rglob("??-early-boot*.network"))


@pytest.mark.parametrize(
    ("entries", "link"),
    [
        ('eth1.addresses = ["10.0.1.5/24"]', "eth0"),
        ('eth0.addresses = ["10.0.1.5/24"]', "eth1"),
        ('eth1 = { addresses = ["10.0.1.5/24"], gateway4 = "10.0.1.1" }', None),
        ("eth1.dhcp4 = true", None),
        ("eth1 = { dhcp4 = true, dhcp4-overrides.use-routes = false }", "eth0"),
        ('eth1 = { dhcp4 = false, routes = [{ to = "default", table = 7 }] }', "eth0"),
        ("eth9.dhcp4 = true", "eth0"),
        ('eth1 = {}\nnetwork.bonds.b = { interfaces = ["eth1"], dhcp4 = true }', None),
        (f'a = {{ match.macaddress = "{MAC}", set-name = "lan0", dhcp4 = true }}', None),
    ],
)
@pytest.mark.parametrize("more", ["", file("/etc/network-notes", "")])
def test_it_stays_until_an_entry_gives_a_default_route(apply, entries, more, link):
    assert apply(f"{FALLBACK}{more}network.ethernets.{entries}") == link


@pytest.mark.parametrize(
    ("path", "text", "link"),
    [
        (UNIT, STATIC.format("eth0") + GATEWAY, None),
        (UNIT, STATIC.format("eth0"), "eth1"),
        (UNIT, STATIC.format("eth1"), "eth0"),
        (UNIT, STATIC.format("eth1") + f"[Route]\nDestination=10.0.0.0/8\n{GATEWAY}", "eth0"),
        (UNIT, STATIC.format("eth9") + GATEWAY, "eth0"),
        (UNIT, "[Network]\nDHCP=yes\n", "eth0"),
        (NETPLAN, "network: {ethernets: {eth0: {gateway4: 192.0.2.1}}}", None),
        (NETPLAN, "network: {ethernets: {eth1: {routes: [{to: default, via: x}]}}}", None),
        (NETPLAN, "network: {ethernets: {eth1: {mtu: 1400}, eth9: {dhcp4: true}}}", "eth0"),
        (NETPLAN, "network: {ethernets: {eth0: {dhcp4: true}", "eth0"),
        (INTERFACES, "auto eth0\niface eth0 inet static\n gateway 192.0.2.1\n", None),
        (INTERFACES, "auto eth1\niface eth1 inet static\niface eth9 inet dhcp\n", "eth0"),
        (INTERFACES, "iface eth0 inet dhcp\n", "eth0"),
        (IFCFG, "DEVICE=eth0\nGATEWAY=192.0.2.1\n", None),
        (IFCFG, "DEVICE=eth0\nONBOOT=no\nBOOTPROTO=dhcp\n", "eth0"),
        (KEYFILE, f"{PROFILE}192.0.2.7/24,192.0.2.1\n", None),
        (KEYFILE, f"{PROFILE}192.0.2.7/24\n", "eth1"),
    ],
)
def test_it_yields_to_a_file_that_a_manager_reads(node, apply, path, text, link):
    add_manager(node, NETWORK_MANAGER if path == KEYFILE else "networking.service")
    node.write("/usr/sbin/netplan", "")
    node.write("/etc/rc.d/init.d/network", "")
    assert apply(FALLBACK + file(path, text)) == link
    assert apply(FALLBACK + file(path, text), only="network") == link


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (NETPLAN, "network: {ethernets: {eth0: {dhcp4: true}}}"),
        (INTERFACES, "auto eth0\niface eth0 inet dhcp\n"),
        (IFCFG, "BOOTPROTO=dhcp\n"),
        (KEYFILE, f"{PROFILE}192.0.2.7/24,192.0.2.1\n"),
    ],
)
def test_it_stays_beside_a_file_without_its_manager(node, apply, capfd, path, text):
    assert apply(FALLBACK + file(path, text)) == "eth0"
    assert f"{path} has no effect" in capfd.readouterr().err
    (written,) = (node / "/etc/systemd/network").iterdir()
    assert (written.name > "10-netplan-eth0.network") == (path == NETPLAN)


def test_it_yields_to_a_link_and_returns_when_that_goes(apply):
    given = FALLBACK + file("/srv/a", STATIC.format("eth0") + GATEWAY)
    assert apply(f'{given}links."{UNIT}".target = "/srv/a"') is None
    assert apply(f'{given}files."{UNIT}".should-exist = false') == "eth0"


def test_it_carries_the_packages_before_a_deferred_file(apply):
    given = f'{FALLBACK}{file(UNIT, STATIC.format("eth0") + GATEWAY)}files."{UNIT}".defer = true'
    assert apply(given) == "eth0"
    assert apply(given, only="commands") is None


@pytest.mark.parametrize("is_ignition", [False, True])
def test_a_boot_ends_without_it(node, apply, is_ignition):
    text = STATIC.format("eth0") + GATEWAY
    units = [{"name": "20-a.network", "contents": text}]
    ignition = json.dumps({"ignition": {"version": "2.2.0"}, "networkd": {"units": units}})
    cloud_config = f"#cloud-config\nwrite_files: [{json.dumps({'path': UNIT, 'content': text})}]"
    seed = {"meta-data": "", "user-data": ignition if is_ignition else cloud_config}
    write_files(node, f"{MEDIA}/cidata", seed)
    node.write("/etc/early-boot-config/user-data.d/a.toml", f"[settings.provision]\n{FALLBACK}")
    done = node.ebc("--variant", "nocloud", "boot")
    assert "fallback.network" in done.stdout + done.stderr
    assert [path.name for path in (node / UNIT).parent.iterdir()] == ["20-a.network"]


def test_a_plan_shows_that_it_goes(apply):
    files = {UNIT: {"contents": STATIC.format("eth0") + GATEWAY}}
    report = plan.describe({"provision": {"network": {"fallback": True}, "files": files}}, 0, None)
    changes = [change for phase in report.phases for change in phase.paths]
    assert [each.action for each in changes if "fallback" in each.path] == ["create", "remove"]


def test_each_origin_takes_back_only_its_own(node, apply):
    apply("network.ethernets.eth0.dhcp4 = true")
    apply("network.ethernets.eth1.mtu = 1400", "other")
    apply("network.ethernets.eth0.dhcp4 = true")
    assert ours(node) == ["eth0", "eth1"]
    apply("", "other")
    assert ours(node) == ["eth0"]
    apply(f'network.ethernets.lan.match.macaddress = "{MAC}"', "other")
    assert ours(node) == ["lan"]


def test_it_yields_to_another_origin_and_returns(apply):
    assert apply(FALLBACK) == "eth0"
    assert apply("network.ethernets.eth1.mtu = 1400", "other") == "eth0"
    assert apply("network.ethernets.eth0.dhcp4 = true", "other") is None
    assert apply(FALLBACK) is None
    assert apply("", "other") == "eth0"
    assert apply(file(UNIT, STATIC.format("eth0") + GATEWAY), "third") is None


def test_an_option_that_we_lack_costs_no_address_or_route():
    route = {"to": "default", "via": "192.0.2.1"}
    given = {
        "addresses": [{"192.0.2.7/24": {"colour": "red"}}],
        "routes": [route | {"colour": "red"}],
    }
    warnings = []
    network = translate.translate({"ethernets": {"eth0": given}}, warnings.append)
    repair.repair(network, warnings.append)
    assert network["ethernets"]["eth0"] == {"addresses": [{"192.0.2.7/24": {}}], "routes": [route]}
    assert len(warnings) == 2


def test_it_does_not_yield_to_what_netplan_has_generated(node, apply):
    generated = "[Match]\nName=eth0\n[Network]\nAddress=192.0.2.7/24\nGateway=192.0.2.1\n"
    node.write("/run/systemd/network/10-netplan-lan.network", generated)
    assert apply(FALLBACK) == "eth0"
