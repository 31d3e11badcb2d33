"""What is particular to the smaller clouds: further links, routes and ways to be reached."""

import json
import re
from importlib import import_module
from urllib.parse import unquote

import pytest

from ebc_core.runtime.errors import Failure
from ebc_orchestrator.discover import Choice
from ebc_orchestrator.discs import labels_wanted
from ebc_providers.sources import akamai, maas, vultr
from support.instances import Machine, key, mac
from support.network import rendered
from support.node import HI, OK
from support.platforms import KEY, PLATFORMS, URL
from support.seeds import MEDIA, write_files

ONE, TWO = mac(1), mac(2)
FIRST, SECOND = {"match": {"macaddress": ONE}}, {"match": {"macaddress": TWO}}
INTERFACE = "/etc/early-boot-config/user-data.d/10.toml", "provision.cloud-init-interface = true"
ETH0 = {"type": "physical", "name": "eth0", "mac_address": ONE, "subnets": [{"type": "dhcp"}]}
HETZNER = {"/hetzner/v1/metadata": {"network-config": {"version": 1, "config": [ETH0]}}}
PRIVATE = "/hetzner/v1/metadata/private-networks"
PUBLIC_ONLY = {"eth0": FIRST | {"set-name": "eth0", "dhcp4": True}}
MACS = "/latest/meta-data/network/interfaces/macs/"
VNICS = [
    {"macAddr": ONE, "privateIp": "10.0.0.7", "subnetCidrBlock": "10.0.0.0/24"},
    {"macAddr": TWO, "privateIp": "10.0.1.7", "subnetCidrBlock": "10.0.1.0/26"}
    | {"ipv6Addresses": ["2001:db8::7"], "ipv6SubnetCidrBlock": "2001:db8::/64"},
]


def public_ip(address, mode, gateway="62.210.0.1"):
    family, mask = ("inet6", "64") if ":" in address else ("inet", "32")
    given = {"address": address, "family": family, "netmask": mask, "gateway": gateway}
    return given | {"provisioning_mode": mode}


def metric(value, family=4):
    return {f"dhcp{family}": True, f"dhcp{family}-overrides": {"route-metric": value}}


NETWORKS = [
    (
        "hetzner",
        HETZNER | {PRIVATE: f"- ip: 10.0.0.2\n  alias_ips: []\n  mac_address: {TWO}\n"},
        PUBLIC_ONLY | {"private0": SECOND | {"dhcp4": True}},
    ),
    ("hetzner", HETZNER | {PRIVATE: "[]\n"}, PUBLIC_ONLY),
    (
        "scaleway",
        {
            "/conf?format=json": {
                "mac_address": ONE,
                "public_ips": [
                    public_ip("192.0.2.8", "manual"),
                    public_ip("192.0.2.7", "dhcp"),
                    public_ip("2001:db8::7", "slaac", "fe80::1"),
                ],
                "private_nics": [{"mac_address": TWO}],
            }
        },
        {
            "nic0": FIRST
            | {"dhcp4": True, "accept-ra": True, "addresses": ["192.0.2.8/32", "2001:db8::7/64"]}
            | {
                "routes": [
                    {"to": "169.254.42.42/32", "via": "62.210.0.1", "on-link": True},
                    {"to": "default", "via": "fe80::1"},
                ]
            },
            "nic1": SECOND | metric(2048) | {"optional": True},
        },
    ),
    (
        "scaleway",
        {"/conf?format=json": {"mac_address": ONE, "public_ips": [public_ip("::7", "", None)]}},
        {"nic0": FIRST | {"accept-ra": True, "addresses": ["::7/64"]}},
    ),
    (
        "alibaba",
        {MACS: f"{TWO}/\n{ONE}/", "/latest/meta-data/mac": ONE, f"{MACS}{ONE}/ipv6s": "[::7]"},
        {
            "nic0": FIRST | metric(100) | metric(100, 6),
            "nic1": SECOND | metric(200) | {"optional": True},
        },
    ),
    ("alibaba", {MACS: f"{ONE}/"}, None),
    ("oracle", {"/opc/v2/vnics/": VNICS}, None),
    (
        "vultr",
        {"/v1.json": {"cloud_interfaces": {"version": 1, "config": [ETH0 | {"mtu": 1450}]}}},
        {"eth0": FIRST | {"dhcp4": True, "mtu": 1450}},
    ),
]


@pytest.fixture
def links(serve, monkeypatch):
    def of(variant, pages):
        monkeypatch.setenv(URL, serve(PLATFORMS[variant].service(None, replace=pages)).url)
        settings = import_module(f"ebc_providers.sources.{variant}").facts().settings
        return settings.get("provision", {}).get("network", {}).get("ethernets")

    return of


@pytest.mark.parametrize(("variant", "pages", "expected"), NETWORKS)
def test_further_links_and_addresses(links, capfd, variant, pages, expected):
    assert links(variant, pages) == expected
    assert "warn" not in capfd.readouterr().err


@pytest.mark.parametrize("page", ["- [", (403, "")])
def test_hetzners_public_link_outlives_a_broken_list_of_private_ones(links, capfd, page):
    assert links("hetzner", HETZNER | {PRIVATE: page}) == PUBLIC_ONLY
    assert "the private networks are left out" in capfd.readouterr().err


def test_oracles_further_vnics_if_the_image_asks(node, links):
    node.write(*INTERFACE)
    node.write("/etc/cloud/cloud.cfg", "datasource: {Oracle: {configure_secondary_nics: true}}")
    expected = SECOND | {"mtu": 9000, "addresses": ["10.0.1.7/26", "2001:db8::7/64"]}
    assert links("oracle", {"/opc/v2/vnics/": VNICS}) == {"nic1": expected}


OPENSTACK_LINK = {"id": "a", "type": "phy", "ethernet_mac_address": ONE}
OPENSTACK = {"links": [OPENSTACK_LINK], "networks": [{"type": "ipv4_dhcp", "link": "a"}]}


@pytest.mark.parametrize(
    ("variant", "pages", "flag"),
    [
        ("alibaba", {MACS: f"{TWO}/\n{ONE}/"}, "AliYun: {apply_full_imds_network_config: false}"),
        (
            "openstack",
            {"/openstack/latest/network_data.json": OPENSTACK},
            "OpenStack: {apply_network_config: false}",
        ),
    ],
)
def test_the_image_can_refuse_the_services_network(node, links, variant, pages, flag):
    node.write(*INTERFACE)
    assert links(variant, pages)
    node.write("/etc/cloud/cloud.cfg", f"datasource: {{{flag}}}")
    assert links(variant, pages) is None


def test_opennebulas_routes_and_aliases(node, capfd):
    variables = {"MAC": ONE, "IP": "192.0.2.7", "GATEWAY": "192.0.2.1", "METRIC": "5"}
    variables |= {"ROUTES": "10.0.0.0/8 via 192.0.2.2, nonsense,172.16.0.0/12  via 192.0.2.3"}
    for number, more in enumerate([{"MASK": "255.255.0.0"}, {"EXTERNAL": "YES"}, {"DETACH": "1"}]):
        alias = {"MAC": TWO, "IP": f"10.1.0.{number + 1}", "GATEWAY": "10.1.0.254"} | more
        variables |= {f"ALIAS{number}_{name}": value for name, value in alias.items()}
    script = "".join(f"ETH0_{name}='{value}'\n" for name, value in variables.items())
    node.write(f"{MEDIA}/context/context.sh", f"{script}SEARCH_DOMAIN='a.example b.example'")
    settings = import_module("ebc_providers.sources.opennebula").facts().settings
    routes = [("default", 1), ("10.0.0.0/8", 2), ("172.16.0.0/12", 3)]
    assert settings["provision"]["network"]["ethernets"]["eth0"] == FIRST | {
        "addresses": ["192.0.2.7/24", "10.1.0.1/16"],
        "routes": [{"to": to, "via": f"192.0.2.{via}", "metric": 5} for to, via in routes],
        "nameservers": {"search": ["a.example", "b.example"]},
    }
    assert capfd.readouterr().err.count("warn") == 1


def test_vultr_is_told_the_distribution(node, serve, monkeypatch):
    node.write("/etc/os-release", 'ID="rocky"\n')
    monkeypatch.setenv(URL, (server := serve(PLATFORMS["vultr"].service(None))).url)
    vultr.facts()
    assert server.requests[0].headers["User-Agent"].endswith(" - OS: Linux Variant: rocky")


@pytest.mark.parametrize(
    ("switches", "is_asked"), [("v4=0;v6=0", False), ("als=0;ais=0;", False), ("als=0;v6=0", True)]
)
def test_akamais_switches(node, serve, monkeypatch, switches, is_asked):
    node.dmi(board_serial=switches, product_serial="42")
    monkeypatch.setenv(URL, (server := serve(PLATFORMS["akamai"].service(OK))).url)
    assert akamai.facts().settings["platform"]["instance-id"] == "42"
    assert bool(akamai.user_data()) == bool(server.requests) == is_asked


def test_digitaloceans_variant_has_its_drive_mounted():
    assert labels_wanted(Choice(variant="digitalocean")) == {"config-2"}


@pytest.mark.slow
@pytest.mark.parametrize("has_drive", [True, False])
def test_a_droplet_without_dhcp_and_its_clone(node, serve, has_drive):
    machine = Machine(node, "digitalocean")
    for number, owner in enumerate(["alice", "bob"], 1):
        machine.move(uuid=number, links=[number, number + 10])
        node.dmi(sys_vendor="DigitalOcean", product_serial=number)
        address = {"ip_address": f"192.0.2.{number}", "gateway": "192.0.2.254"}
        document = {"droplet_id": number, "public_keys": [key(owner)]}
        document["interfaces"] = {"public": [{"mac": mac(number), "ipv4": address}]}

        def service(request, document=document, number=number):
            files = rendered(node).values()
            if has_drive or not any(mac(number) in x and "=169.254.0.1/16" in x for x in files):
                return 503, ""
            return 200, json.dumps(document) if request.path.endswith(".json") else ""

        node.env |= {URL: serve(service).url, "EARLY_BOOT_CONFIG_TIMEOUT": "10"}
        if has_drive:
            node.write(f"{MEDIA}/config-2/digitalocean_meta_data.json", json.dumps(document))
            node.write(f"{MEDIA}/config-2/openstack/latest/meta_data.json", "{}")
        for _ in range(2):
            machine.run()
            assert (machine.owners(), machine.network()) == ([owner], {number: number})
            assert "169.254" not in "".join(rendered(node).values())


def test_ibm_cloud_vpc_has_its_keys_in_vendor_data_of_the_type_form_data(node):
    part = f"#cloud-config\ndisable_root: false\nssh_authorized_keys:\n- {key('alice')}\n"
    part += "users:\n- default\n- name: root\n  lock-passwd: false\n  ssh_pwauth: true\n"
    vendor = "Content-Type: multipart/form-data; boundary=b\nMIME-Version: 1.0\n\n"
    vendor += f"--b\nContent-Type: text/cloud-config\n\n{part}\n--b--\n"
    files = {"meta-data": "instance-id: 0717_a\n", "user-data": "", "vendor-data": vendor}
    write_files(node, f"{MEDIA}/cidata", files)
    provision = node.provide("nocloud")["provision"]
    assert provision["default-user"]["ssh-authorized-keys"] == [key("alice")]
    assert provision["ssh"]["root-keys"] == "allow"


def deploy_by_maas(node, serve, monkeypatch, secret):
    items = {"instance-id": "4y3h7n", "local-hostname": "web.maas", "public-keys": KEY}
    items["vendor-data"] = 'cloud-init: "#cloud-config\\ntimezone: UTC\\n"\n'
    pages = {f"meta-data/{name}": text for name, text in items.items()} | {"user-data": OK}
    nonces = set()

    def handle(request):
        fields = dict(re.findall(r'oauth_(\w+)="([^"]*)"', request.headers["Authorization"]))
        who = [unquote(fields[name]) for name in ("consumer_key", "token", "signature")]
        if who != ["ck", "tk", "&s%26t"] or fields["nonce"] in nonces:
            return 401, ""
        nonces.add(fields["nonce"])
        page = pages[request.path.removeprefix("/MAAS/metadata/2012-03-01/")]
        return (503, "") if len(nonces) == 1 else (200, page)

    url = f"{serve(handle).url}/MAAS/metadata/"
    source = {"metadata_url": url, "consumer_key": "ck", "token_key": "tk", "token_secret": secret}
    node.write(*INTERFACE)
    node.write("/etc/cloud/cloud.cfg.d/90_maas.cfg", json.dumps({"datasource": {"MAAS": source}}))
    monkeypatch.setenv(URL, url)


def test_maas(node, serve, monkeypatch):
    deploy_by_maas(node, serve, monkeypatch, "s&t")
    expected = {"name": "maas", "instance-id": "4y3h7n", "hostname": "web.maas", "ssh-keys": [KEY]}
    assert maas.facts().settings == {"platform": expected}
    assert maas.user_data().settings == HI | {"provision": {"timezone": "UTC"}}


def test_maas_refuses_an_old_token(node, serve, monkeypatch):
    deploy_by_maas(node, serve, monkeypatch, "CANARY")
    with pytest.raises(Failure, match=r"HTTP 401 .*the token is out of date") as failure:
        maas.facts()
    assert "CANARY" not in str(failure.value)
