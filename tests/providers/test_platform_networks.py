"""The network that each facts provider prints."""

import base64
import gzip
import json
import re
from importlib import import_module

import pytest

from support.network import MAC, OTHER_MAC
from support.network_documents import OPENSTACK
from support.platforms import URL
from support.seeds import KEY, MEDIA, write_files

DHCP = "version: 2\nethernets: {eth0: {dhcp4: true}}\n"
ETH0 = {"ethernets": {"eth0": {"dhcp4": True}}}
FIRST, SECOND = {"match": {"macaddress": MAC}}, {"match": {"macaddress": OTHER_MAC}}
DEFAULT = {"to": "default", "via": "192.0.2.1"}
DNS = {"nameservers": {"addresses": ["192.0.2.53"]}}


def network_of(source):
    settings = import_module(f"ebc_providers.sources.{source}").facts().settings
    assert settings["platform"]["name"] == source
    return settings.get("provision", {}).get("network")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (DHCP, ETH0),
        ("\ufeffnetwork:\r\n  ethernets:\r\n    eth0:\r\n      dhcp4: Yes  ", ETH0),
        ('{"config": [{"type": "physical", "name": "eth0", "subnets": [{"type": "dhcp"}]}]}', ETH0),
        ("config: disabled", {"fallback": False, "from-platform": False}),
        ("# nothing\n", None),
    ],
)
def test_nocloud(node, capfd, text, expected):
    write_files(node, f"{MEDIA}/cidata", {"meta-data": "", "NETWORK_.;1": text})
    assert network_of("nocloud") == expected
    assert "warn" not in capfd.readouterr().err


@pytest.mark.parametrize(
    "text", ["a: [", "{version: 3, x: 1}", "version:2", "config: [{type: wifi}]"]
)
def test_a_broken_network_does_not_cost_the_keys(node, capfd, text):
    write_files(
        node, f"{MEDIA}/cidata", {"meta-data": f"public-keys: {KEY}", "network-config": text}
    )
    settings = import_module("ebc_providers.sources.nocloud").facts().settings
    assert settings == {
        "platform": {"name": "nocloud", "instance-id": "nocloud", "ssh-keys": [KEY]}
    }
    assert re.search(f"warn: .*{MEDIA}/cidata/network-config.* is left out", capfd.readouterr().err)


@pytest.mark.parametrize("source", ["openstack", "digitalocean", "cloudstack"])
def test_a_config_drive_needs_no_network(node, monkeypatch, source):
    files = {"meta_data.json": "{}", "network_data.json": json.dumps(OPENSTACK)}
    write_files(node, f"{MEDIA}/config-2/openstack/latest", files)
    monkeypatch.setenv("EARLY_BOOT_CONFIG_OFFLINE", "1")
    assert network_of(source)["ethernets"]["nic0"]["addresses"][0] == "192.0.2.7/24"


@pytest.mark.parametrize(
    "metadata",
    [
        {"network": {"version": 2, **ETH0}},
        {
            "network": base64.b64encode(gzip.compress(DHCP.encode())).decode(),
            "network.encoding": "gzip+base64",
        },
    ],
)
def test_vmware(node, monkeypatch, metadata):
    path = node.write("/metadata", json.dumps(metadata))
    script = f'[ "$1" = "info-get guestinfo.metadata" ] && exec cat {path}'
    node.tool("vmware-rpctool", f"{script}\necho 'No value found' >&2; exit 1")
    monkeypatch.setenv("PATH", node.env["PATH"])
    assert network_of("vmware") == ETH0


def test_lxds_socket_is_asked_while_offline(node, serve, monkeypatch):
    items = {"/1.0/meta-data": "instance-id: a", "/1.0/config/user.network-config": DHCP}
    (node / "/dev/lxd").mkdir(parents=True)
    monkeypatch.chdir(node / "/dev/lxd")
    serve(lambda r: (200, items[r.path]) if r.path in items else (404, ""), "sock")
    monkeypatch.setenv("EARLY_BOOT_CONFIG_OFFLINE", "1")
    assert network_of("lxd") == ETH0


def test_opennebula(node):
    node.write(
        f"{MEDIA}/context/context.sh",
        f"ETH0_MAC='{MAC}'\nETH0_IP='192.0.2.7'\nETH0_MASK='255.255.255.128'\nETH0_MTU=''\n"
        "ETH0_GATEWAY='192.0.2.1'\nETH0_DNS='192.0.2.53'\nETH0_IP6='2001:db8::7'\n"
        f"ETH1_MAC='{OTHER_MAC}'\nETH1_METHOD='dhcp'\nETH1_IP='10.0.0.7'\n",
    )
    static = {"addresses": ["192.0.2.7/25", "2001:db8::7/64"], "routes": [DEFAULT]}
    assert network_of("opennebula")["ethernets"] == {
        "eth0": FIRST | static | DNS,
        "eth1": SECOND | {"dhcp4": True},
    }


def ipv4(address, key="ip_address"):
    return {key: address, "netmask": "255.255.255.0", "gateway": address.rpartition(".")[0] + ".1"}


SERVICES = {
    "hetzner": (
        {
            "network-config": {
                "version": 1,
                "config": [
                    {
                        "type": "physical",
                        "name": "eth0",
                        "mac_address": MAC,
                        "subnets": [
                            {"type": "dhcp", "ipv4": True},
                            {"type": "static", "address": "2001:db8::1/64", "gateway": "fe80::1"},
                        ],
                    }
                ],
            }
        },
        {
            "eth0": FIRST
            | {"set-name": "eth0", "dhcp4": True, "addresses": ["2001:db8::1/64"]}
            | {"routes": [{"to": "default", "via": "fe80::1"}]}
        },
    ),
    "digitalocean": (
        {
            "interfaces": {
                "public": [
                    {"mac": MAC, "ipv4": ipv4("192.0.2.7"), "anchor_ipv4": ipv4("10.1.0.7")}
                ],
                "private": [{"mac": OTHER_MAC, "ipv4": ipv4("10.2.0.7")}],
            },
            "dns": {"nameservers": ["192.0.2.53"]},
        },
        {
            "eth0": FIRST
            | {"set-name": "eth0", "addresses": ["192.0.2.7/24", "10.1.0.7/24"]}
            | {"routes": [DEFAULT], **DNS},
            "eth1": SECOND | {"set-name": "eth1", "addresses": ["10.2.0.7/24"], **DNS},
        },
    ),
    "upcloud": (
        {
            "network": {
                "interfaces": [
                    {
                        "mac": MAC,
                        "ip_addresses": [
                            {"address": "192.0.2.7", "dhcp": True, "family": "IPv4"},
                            {"address": "192.0.2.9", "gateway": "", "network": "192.0.2.9/32"},
                        ],
                    },
                    {"mac": OTHER_MAC, "ip_addresses": [{"dhcp": True, "family": "IPv6"}]},
                ],
                "dns": ["192.0.2.53"],
            }
        },
        {
            "nic0": FIRST | {"dhcp4": True, "addresses": ["192.0.2.9/32"], **DNS},
            "nic1": SECOND | {"dhcp6": True, "accept-ra": True},
        },
    ),
    "vultr": (
        {
            "interfaces": [
                {"mac": MAC, "ipv4": ipv4("192.0.2.7", "address") | {"additional": []}},
                {"mac": OTHER_MAC, "mtu": 1450, "ipv4": ipv4("10.2.0.7", "address")},
            ]
        },
        {
            "nic0": FIRST
            | {"dhcp4": True, "accept-ra": True}
            | {"nameservers": {"addresses": ["108.61.10.10", "2001:19f0:300:1704::6"]}},
            "nic1": SECOND | {"mtu": 1450, "addresses": ["10.2.0.7/24"]},
        },
    ),
}


@pytest.mark.parametrize("source", SERVICES)
def test_a_metadata_service(serve, monkeypatch, capfd, source):
    document, expected = SERVICES[source]
    monkeypatch.setenv(URL, serve(lambda _: (200, json.dumps(document))).url)
    assert network_of(source) == {"ethernets": expected}
    assert "warn" not in capfd.readouterr().err
