"""A fault in a platform's network costs only its own part. Also ifupdown's text."""

import json
from importlib import import_module

import pytest

from support.network import MAC, OTHER_MAC, from_platform
from support.seeds import MEDIA, write_files

ADDRESS = {"addresses": ["192.0.2.7/24"]}
STATIC = "{type: static, address: 192.0.2.7/24}"
GATEWAY = {"to": "default", "via": "192.0.2.1"}
LINK = {"id": "a", "type": "phy", "ethernet_mac_address": MAC}
DHCP = {"link": "a", "type": "ipv4_dhcp"}
VLAN = {"id": "v", "type": "vlan", "vlan_id": 1, "vlan_link": "z"}
ROUTE = {"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": "192.0.2.1"}
NIC = {"match": {"macaddress": MAC}, "dhcp4": True}


def version1(*items, subnets=STATIC, keys=""):
    eth0 = f"{{type: physical, name: eth0, subnets: [{subnets}], {keys}}}"
    return f"version: 1\nconfig: [{', '.join([*items, eth0])}]"


@pytest.mark.parametrize(
    "text",
    [
        version1("{type: wifi, name: w}"),
        version1("{type: physical}"),
        version1("{type: vlan, name: v}"),
        version1("{type: route}"),
        version1("text"),
        version1(keys="mtu: [1]"),
        version1(subnets=f"{{type: ppp}}, {STATIC}"),
        version1(subnets=f"{{type: static}}, {STATIC}"),
        version1(subnets=f"{{type: static, address: x}}, {STATIC}"),
        version1(subnets="{type: static, address: 192.0.2.7/24, routes: [{gateway: 192.0.2.1}]}"),
        version1(subnets="{type: static, address: 192.0.2.7/24, routes: none}"),
        version1("{type: physical, name: eth1, subnets: [{type: ppp}]}"),
        "version: 7\nethernets: {eth0: {addresses: [192.0.2.7/24]}}",
        "hostname: x\nnetwork: {ethernets: {eth0: {addresses: [192.0.2.7/24]}}}",
        "ethernets: {eth0: {addresses: [192.0.2.7]}}",
        "ethernets: {eth0: {addresses: [192.0.2.7/24]}, eth1: {dhcp4: maybe}}",
        "ethernets: {eth0: {addresses: [192.0.2.7/24]}, a b: {dhcp4: true}}",
        "ethernets: {eth0: {addresses: [192.0.2.7/24], macaddress: x}}",
        "ethernets: {eth0: {addresses: [192.0.2.7/24]}}\nwifis: {w: {dhcp4: true}}",
        "ethernets: {eth0: {addresses: [192.0.2.7/24]}}\nbonds: [a]",
    ],
)
def test_one_fault_is_one_warning_and_the_address_stays(text):
    network, warnings = from_platform(text)
    assert (network["ethernets"], len(warnings)) == ({"eth0": ADDRESS}, 1)


def test_a_gateway_that_a_template_left_empty_gets_a_warning():
    routes = "[{to: 10.0.0.0/8}, {to: default, via: }]"
    network, (warning,) = from_platform(f"ethernets: {{eth0: {{dhcp4: true, routes: {routes}}}}}")
    assert network["ethernets"]["eth0"]["routes"] == [{"to": "10.0.0.0/8"}, {"to": "default"}]
    assert "ethernets.eth0.routes[1].via is empty" in warning


def test_any_number_of_routes_get_on_link_and_any_number_of_faults_are_left_out():
    good = [{"to": f"10.0.{n}.0/24", "via": "192.0.2.1"} for n in range(120)]
    bad = [{"to": "x"}, {"to": "default", "via": ["x"]}] * 60
    network, warnings = from_platform(
        {"ethernets": {"a": {"addresses": ["192.0.2.7/32"], "routes": bad + good}}}
    )
    assert network["ethernets"]["a"]["routes"] == [route | {"on-link": True} for route in good]
    assert len(warnings) == 101 and "further faults" in warnings[-1]


def test_an_access_point_is_never_kept_without_its_password():
    points = "{a: {password: short}, b: {auth: {key-management: wep}}, c: {password: ' 0123456 '}}"
    network, warnings = from_platform(f"wifis: {{w: {{access-points: {points}}}}}")
    assert network["wifis"]["w"]["access-points"] == {"c": {"password": " 0123456 "}}
    assert len(warnings) == 2 and "short" not in str(warnings)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            version1("{type: nameserver, address: ['2001:db8::53']}", subnets="{type: ipv6_slaac}"),
            {"accept-ra": True, "nameservers": {"addresses": ["2001:db8::53"]}},
        ),
        (
            version1("{type: route, network: 198.51.100.0, gateway: 192.0.2.1}"),
            ADDRESS | {"routes": [{"to": "198.51.100.0/24", "via": "192.0.2.1"}]},
        ),
        (version1(keys="keep_configuration: true"), ADDRESS | {"critical": True}),
        (version1("{type: bridge, name: b, bridge_interfaces: [eth0]}"), ADDRESS),
        ("config: [{type: bridge, name: b, bridge_interfaces: [eth0]}]", {}),
        ("config: [{type: vlan, name: v, vlan_id: 7, vlan_link: eth0}]", {}),
        ("bonds: {b: {interfaces: [eth0]}}", {}),
        ("ethernets: {eth0: {addresses: [{192.0.2.7/24: {lifetime: forever}}]}}", ADDRESS),
    ],
)
def test_what_cloud_init_takes_is_taken(text, expected):
    network, warnings = from_platform(text)
    assert (network["ethernets"], warnings) == ({"eth0": expected}, [])


@pytest.mark.parametrize(
    ("links", "networks", "expected", "faults"),
    [
        ([LINK], [DHCP, DHCP | {"link": "z"}], {"nic0": NIC}, 1),
        ([LINK], [DHCP, {"link": "a", "type": "ipv4"}, {"type": "x"}], {"nic0": NIC}, 2),
        ([LINK, {"id": "b"}, LINK], [DHCP], {"nic0": NIC}, 2),
        ([LINK, VLAN], [DHCP], {"nic0": NIC}, 1),
        ([LINK | {"ethernet_mac_address": MAC.replace(":", "-")}], [DHCP], {"nic0": NIC}, 0),
        (
            [LINK],
            [DHCP | {"routes": [ROUTE]}],
            {"nic0": NIC | {"routes": [{"to": "0.0.0.0/0", "via": "192.0.2.1"}]}},
            0,
        ),
        (
            [LINK, {"id": "b", "name": "nic0", "ethernet_mac_address": OTHER_MAC}],
            [DHCP],
            {"nic2": NIC, "nic0": {"match": {"macaddress": OTHER_MAC}, "set-name": "nic0"}},
            0,
        ),
        (  # As oVirt describes a link.
            [{"id": "eth0", "name": "eth0", "type": "vif"}],
            [{"link": "eth0", "type": "static", "ip_address": "192.0.2.7", "gateway": "192.0.2.1"}],
            {"eth0": ADDRESS | {"routes": [GATEWAY]}},
            0,
        ),
    ],
)  # fmt: skip
def test_openstack(links, networks, expected, faults):
    network, warnings = from_platform({"links": links, "networks": networks}, is_openstack=True)
    assert (network, len(warnings)) == ({"ethernets": expected}, faults)


INTERFACES = """auto lo
iface lo inet loopback

        dns_nameservers 192.0.2.53
        dns_search a.test
auto eth0
iface eth0 inet static
\taddress 192.0.2.7
        netmask 255.255.255.0  # The usual one.
        gateway 192.0.2.1
iface eth0 inet6 auto
"""
ETH0 = ADDRESS | {"routes": [GATEWAY], "accept-ra": True}
ETH0["nameservers"] = {"addresses": ["192.0.2.53"], "search": ["a.test"]}


@pytest.mark.parametrize("text", [INTERFACES, "\ufeff" + INTERFACES.replace("\n", " \r\n")])
def test_ifupdowns_text(text):
    assert from_platform(text) == ({"ethernets": {"eth0": ETH0}}, [])


def test_ifupdowns_bonds_vlans_bridges_and_commands():
    network, warnings = from_platform(
        f"""iface eth0 inet manual
          hwaddress ether {MAC}
          bond-master bond0
        iface bond0 inet manual
          bond-slaves eth1
          bond-mode 4
          mtu 9000
        iface bond0.7 inet manual
        iface br0 inet static
          bridge_ports bond0.7
          bridge_stp off
          address 192.0.2.7/24
          post-up ip -6 addr add 2001:db8::7/64 dev ${{IFACE}}
          up route add -net 10.0.0.0 netmask 255.0.0.0 \\
            gw 192.0.2.1 || true
          down route del -net 10.0.0.0/8
          up ip route add 10.1.1.1 via 192.0.2.1 dev eth9
          wpa-psk secret
        iface br0:1 inet static
          address 192.0.2.8
        iface ppp0 inet ppp
        """
    )
    bond = {"mtu": 9000, "interfaces": ["eth0", "eth1"], "parameters": {"mode": "802.3ad"}}
    assert network == {
        "ethernets": {"eth0": {"match": {"macaddress": MAC}, "set-name": "eth0"}, "eth1": {}},
        "bonds": {"bond0": bond},
        "vlans": {"bond0.7": {"id": 7, "link": "bond0"}},
        "bridges": {
            "br0": {
                "interfaces": ["bond0.7"],
                "parameters": {"stp": False},
                "addresses": ["192.0.2.7/24", "2001:db8::7/64", "192.0.2.8/24"],
                "routes": [{"to": "10.0.0.0/8", "via": "192.0.2.1"}],
            }
        },
    }
    assert [each.split(": ")[1] for each in warnings] == ["line 17", "line 18", "line 21"]
    assert "secret" not in str(warnings)


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("nocloud", {"cidata/meta-data": json.dumps({"network-interfaces": INTERFACES})}),
        ("nocloud", {"cidata/meta-data": "", "cidata/network-config": INTERFACES}),
        (
            "openstack",  # Proxmox's configdrive2.
            {
                "config-2/openstack/content/0000": INTERFACES,
                "config-2/openstack/latest/meta_data.json": json.dumps(
                    {"uuid": "a", "network_config": {"content_path": "/content/0000"}}
                ),
            },
        ),
    ],
)
def test_a_platform_that_gives_ifupdowns_text(node, monkeypatch, source, files):
    write_files(node, MEDIA, files)
    monkeypatch.setenv("EARLY_BOOT_CONFIG_OFFLINE", "1")
    settings = import_module(f"ebc_providers.sources.{source}").facts().settings
    assert settings["provision"]["network"] == {"ethernets": {"eth0": ETH0}}
