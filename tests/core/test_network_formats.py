"""What `check` says of a network, and the other formats that are translated into one."""

import pytest

from ebc_core.runtime.errors import Failure
from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from ebc_core.userdata.decode import decode
from ebc_core.userdata.formats import yaml_reader
from ebc_core.userdata.formats.network import openstack, repair, translate
from support.network import MAC, OTHER_MAC
from support.network_documents import OPENSTACK, THIRD_MAC, VERSION_1

STATIC = 'ethernets.a = { addresses = ["192.0.2.7/24"], '


def checked(text):
    return validated([Layer("file", "", decode(text.encode(), "file"))])["provision"]["network"]


def translated(text, warn=pytest.fail):
    return translate.translate(yaml_reader.loads(text), warn)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ethernets.a.addresses = ["192.0.2.300/24"]', r"a.addresses\[0\] must be an IP address"),
        ('ethernets.a.addresses = ["192.0.2.7"]', "with a prefix length"),
        ('ethernets.a.addresses = ["fe80::1%a\\nb/64"]', "must be an IP address"),
        (STATIC + 'gateway4 = "192.0.3.1" }', "gateway4: the gateway is outside every subnet"),
        (STATIC + 'routes = [{ to = "default", via = "10.0.0.1" }] }', r"routes\[0\].via: the gat"),
        (STATIC + 'routes = [{ to = "::/0", via = "192.0.2.1" }] }', "must be an IPv6 address"),
        (STATIC + 'nameservers.search = ["a\\nDNS=b"] }', "must be one DNS name"),
        ('ethernets.eth1 = {}\nbonds.b.interfaces = ["eht1"]', "names eht1.*did you mean eth1"),
        ('ethernets.a = {}\nbonds.b.interfaces = ["a"]\nbridges.c.interfaces = ["a"]', "already"),
        ('vlans.v = { id = 1, link = "b" }\nbonds.b.interfaces = ["v"]', "is built on itself"),
        ('ethernets.a = {}\nvlans.v = { id = 4095, link = "a" }', "from 0 to 4094"),
        ('ethernets.a.set-name = "b"', "needs match"),
        ('ethernets.a.match.macaddress = "52-54-00-00-00-01"', "must be a MAC address"),
        ('ethernets."../a".dhcp4 = true', "the key .* must be a name"),
        ("ethernets.a.dhcp = true", "did you mean dhcp"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(Failure, match=message):
        checked(f"[settings.provision.network]\n{text}")


@pytest.mark.parametrize(
    "keys",
    [
        'gateway4 = "10.0.0.1", dhcp4 = true',
        'gateway6 = "fe80::1"',
        'routes = [{ to = "default", via = "10.0.0.1", on-link = true }]',
        'routes = [{ to = "10.0.0.1/32" }, { to = "default", via = "10.0.0.1" }]',
    ],
)
def test_a_gateway_that_can_be_reached_is_accepted(keys):
    assert checked(f"[settings.provision.network]\n{STATIC}{keys} }}")


def test_version_1():
    assert translated(VERSION_1) == {
        "ethernets": {
            "eth0": {
                "match": {"macaddress": MAC},
                "set-name": "eth0",
                "mtu": 1450,
                "addresses": ["192.0.2.7/24", "2001:db8::7/64"],
                "routes": [
                    {"to": "default", "via": "192.0.2.1"},
                    {"to": "203.0.113.0/25", "via": "192.0.2.2", "metric": 5},
                    {"to": "default", "via": "2001:db8::1"},
                ],
                "nameservers": {"addresses": ["192.0.2.53"], "search": ["example.test"]},
            },
            "eth1": {"match": {"macaddress": OTHER_MAC}, "set-name": "eth1"},
            "eth2": {"match": {"macaddress": THIRD_MAC}, "set-name": "eth2"},
        },
        "bonds": {
            "bond0": {
                "interfaces": ["eth1", "eth2"],
                "parameters": {
                    "mode": "802.3ad",
                    "mii-monitor-interval": 100,
                    "transmit-hash-policy": "layer3+4",
                },
            }
        },
        "vlans": {"bond0.7": {"id": 7, "link": "bond0"}},
        "bridges": {
            "br0": {
                "interfaces": ["bond0.7"],
                "parameters": {"stp": True, "forward-delay": 4, "path-cost": {"bond0.7": 50}},
                "dhcp4": True,
            }
        },
    }


def test_version_1_gives_a_loose_route_to_the_link_with_its_gateway_and_names_what_it_drops():
    warnings = []
    network = translated(
        """
        config:
        - {type: physical, name: a, subnets: [{type: dhcp, metric: 9}], colour: red}
        - {type: physical, name: b, subnets: [{type: static, address: 192.0.2.7}]}
        - {type: route, destination: 203.0.113.0/24, gateway: 192.0.2.1}
        - {type: route, destination: 198.51.100.9, gateway: 10.0.0.1}
        """,
        warnings.append,
    )
    assert network["ethernets"] == {
        "a": {
            "dhcp4": True,
            "dhcp4-overrides": {"route-metric": 9},
            "routes": [{"to": "198.51.100.9/24", "via": "10.0.0.1"}],
        },
        "b": {
            "addresses": ["192.0.2.7/24"],
            "routes": [{"to": "203.0.113.0/24", "via": "192.0.2.1"}],
        },
    }
    assert warnings == ["network.config[0].colour is not supported, and has no effect"]


def test_openstack():
    assert translate.translate(openstack.as_version1(OPENSTACK), pytest.fail) == {
        "ethernets": {
            "nic0": {
                "match": {"macaddress": MAC},
                "mtu": 1450,
                "accept-ra": False,
                "addresses": ["192.0.2.7/24", "2001:db8::7/64"],
                "routes": [
                    {"to": "0.0.0.0/0", "via": "192.0.2.1"},
                    {"to": "::/0", "via": "2001:db8::1"},
                ],
                "nameservers": {"addresses": ["192.0.2.53"]},
            },
            "nic1": {"match": {"macaddress": OTHER_MAC}},
            "nic2": {"match": {"macaddress": THIRD_MAC}},
        },
        "bonds": {
            "bond0": {
                "macaddress": OTHER_MAC,
                "interfaces": ["nic1", "nic2"],
                "parameters": {"mode": "802.3ad", "mii-monitor-interval": 100},
            }
        },
        "vlans": {
            "bond0.7": {"id": 7, "link": "bond0", "macaddress": "02:00:00:00:00:07", "dhcp4": True}
        },
    }


def test_openstack_names_a_link_that_has_a_name_wherever_it_is_used():
    links = [{**OPENSTACK["links"][1], "name": "eth1"}, *OPENSTACK["links"][2:]]
    network = translate.translate(openstack.as_version1({"links": links}), pytest.fail)
    assert network["ethernets"]["eth1"]["set-name"] == "eth1"
    assert network["bonds"]["bond0"]["interfaces"] == ["eth1", "nic1"]


@pytest.mark.parametrize(
    ("given", "kept", "faults"),
    [
        ("{dhcp4: true, colour: red, mtu: 1}", {"dhcp4": True}, 2),
        ("{addresses: [192.0.2.7/24, x]}", {"addresses": ["192.0.2.7/24"]}, 1),
        ("{addresses: [x], gateway4: 192.0.2.1}", None, 1),
        ("{match: {macaddress: x, name: 'e*'}, dhcp4: true}", None, 1),
        ("{dhcp4: true, routes: [{to: x, via: 192.0.2.1}]}", {"dhcp4": True, "routes": []}, 1),
        (
            "{addresses: [192.0.2.7/32], gateway4: 192.0.2.1}",
            {
                "addresses": ["192.0.2.7/32"],
                "routes": [{"to": "default", "via": "192.0.2.1", "on-link": True}],
            },
            0,
        ),
    ],
)
def test_a_fault_in_a_platforms_network_costs_as_little_as_is_safe(given, kept, faults):
    network, warnings = translated(f"ethernets: {{a: {given}, b: {{dhcp6: true}}}}"), []
    repair.repair(network, warnings.append)
    assert network["ethernets"] == ({"a": kept} if kept else {}) | {"b": {"dhcp6": True}}
    assert len(warnings) == faults


def test_a_cloud_configs_network_keeps_its_spelling_and_its_lines(capfd):
    start = "#cloud-config\nnetwork:\n  version: 2\n  ethernets:\n    a:\n"
    network = checked(f"{start}      match: {{macaddress: 52:54:00:12:34:56}}\n      mtu: '1400'")
    assert network == {
        "ethernets": {"a": {"match": {"macaddress": "52:54:00:12:34:56"}, "mtu": 1400}}
    }
    assert "network is applied, though cloud-init ignores it" in capfd.readouterr().err
    with pytest.raises(Failure, match=r"line 8: network.ethernets.a.addresses\[1\] is not valid"):
        checked(f"{start}      addresses:\n      - 192.0.2.7/24\n      - 192.0.2.8")
    with pytest.raises(Failure, match=r"wifis\.wlan0.*access-points"):
        checked("#cloud-config\nnetwork: {version: 2, wifis: {wlan0: {dhcp4: true}}}")
    assert not decode(b"#cloud-config\nnetwork: {config: disabled}", "file")
    assert "network is ignored: as in cloud-init" in capfd.readouterr().err
