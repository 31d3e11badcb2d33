"""The further links and addresses of EC2 and Azure."""

import re

import pytest

from ebc_providers.sources import azure, ec2
from support import clouds
from support.network import NETWORKD, add_link, add_manager, rendered
from support.platforms import AZURE_INSTANCE, PLATFORMS, URL

FIRST, SECOND = "0a:00:00:00:00:02", "0a:00:00:00:00:01"
ONE = {FIRST: {"device-number": "0", "local-ipv4s": "10.0.0.7"}}
ONE[FIRST]["subnet-ipv4-cidr-block"] = "10.0.0.0/20"
TWO = {SECOND: {"device-number": "1", "local-ipv4s": "10.0.16.7\n10.0.16.8"}} | ONE
TWO[SECOND]["subnet-ipv4-cidr-block"] = "10.0.16.0/20"


def pages_of(variant, links):
    if variant == "aws":
        folder = "/2021-07-15/meta-data/network/interfaces/macs/"
        pages = {f"{folder}{mac}/{key}": x for mac in links for key, x in links[mac].items()}
        return pages | {folder: "\n".join(f"{mac}/" for mac in links)}
    document = PLATFORMS["azure"].pages(None)[AZURE_INSTANCE]
    document["network"]["interface"] = [
        {
            "macAddress": mac.replace(":", "").upper(),
            "ipv4": {
                "ipAddress": [{"privateIpAddress": x} for x in links[mac]["local-ipv4s"].split()],
                "subnet": [{"prefix": "20"}],
            },
        }
        for mac in sorted(links, reverse=True)
    ]
    return {AZURE_INSTANCE: document}


@pytest.fixture
def links_of(node, serve, monkeypatch):
    def read(variant, links):
        monkeypatch.setenv(
            URL, clouds.put_on(node, serve, variant, None, pages_of(variant, links)).url
        )
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "")
        found = (ec2 if variant == "aws" else azure).facts().settings
        assert found["platform"]["instance-id"]
        return found.get("provision", {}).get("network", {}).get("ethernets", {})

    return read


@pytest.mark.parametrize("variant", ["aws", "azure"])
def test_only_a_machine_with_more_than_one_address_gets_a_network(links_of, variant):
    assert links_of(variant, ONE) == {}
    (link,) = links_of(
        variant, {FIRST: ONE[FIRST] | {"local-ipv4s": "10.0.0.7\n10.0.0.8"}}
    ).values()
    assert link["dhcp4"] and link["addresses"] == ["10.0.0.8/20"]
    first, second = links_of(variant, TWO).values()
    assert [x["dhcp4-overrides"]["route-metric"] for x in (first, second)] == [100, 200]
    driver = {"driver": "hv_netvsc"} if variant == "azure" else {}
    assert second["match"] == {"macaddress": SECOND} | driver


def test_on_ec2_a_reply_leaves_by_the_link_that_owns_its_address(links_of):
    second = links_of("aws", TWO)["nic1"]
    assert second["routing-policy"] == [{"from": f"10.0.16.{n}", "table": 101} for n in (7, 8)]
    assert {"to": "0.0.0.0/0", "via": "10.0.16.1", "on-link": True, "table": 101} in second[
        "routes"
    ]


def test_a_malformed_link_costs_no_fact(links_of, capfd):
    assert links_of("aws", TWO | {SECOND: {"device-number": "x"}}) == {}
    assert "warn: the network in EC2 metadata is left out" in capfd.readouterr().err


@pytest.mark.parametrize("unit", ["policy-routes@.service", "nm-cloud-setup.service"])
def test_the_images_own_program_keeps_the_job(node, links_of, unit):
    clouds.enable(node, unit)
    assert links_of("aws", TWO) == {}


@pytest.mark.parametrize(
    ("variant", "flag", "addresses"),
    [
        ("aws", "Ec2: {apply_full_imds_network_config: false}", []),
        ("aws", "Ec2: {apply_full_imds_network_config: true}", [None, ["10.0.16.8/20"]]),
        ("aws", "AliYun: {apply_full_imds_network_config: false}", [None, ["10.0.16.8/20"]]),
        ("azure", "Azure: {apply_network_config: False}", []),
        ("azure", "Azure: {apply_network_config_for_secondary_ips: false}", [None, None]),
    ],
)
def test_the_images_flags_for_cloud_init_count(node, links_of, variant, flag, addresses):
    clouds.make_image(node)
    node.write("/etc/cloud/cloud.cfg.d/90-site.cfg", f"datasource:\n  {flag}\n")
    assert [link.get("addresses") for link in links_of(variant, TWO).values()] == addresses


@pytest.mark.slow
@pytest.mark.as_root
def test_a_flag_that_is_set_later_leaves_the_network_in_force(node, serve):
    clouds.make_image(node)
    add_manager(node, NETWORKD)
    add_link(node, "ens5", FIRST)
    clouds.put_on(node, serve, "aws", None, pages_of("aws", TWO))
    node.ebc("--variant", "aws", "boot")
    before = rendered(node)
    node.write("/etc/cloud/cloud.cfg", "datasource: {Ec2: {apply_full_imds_network_config: no}}")
    node.ebc("--variant", "aws", "rerun")
    assert rendered(node) == before != {}


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize("command", ["boot", "rerun"])
@pytest.mark.parametrize(
    ("variant", "plug_in", "own", "taken"),
    [
        ("aws", "aws-cni", "10.0.0.7", []),
        ("aws", "cilium-cni", "10.0.0.7\n10.0.0.8", ["10.0.0.8"]),
        ("azure", "azure-vnet", "10.0.0.7", []),
        ("aws", "bridge", "10.0.0.7", ["10.0.16.8"]),
    ],
)
def test_the_host_takes_no_address_of_a_pod(node, serve, command, variant, plug_in, own, taken):
    clouds.make_image(node)
    add_manager(node, NETWORKD)
    add_link(node, "ens5", FIRST)
    first = {FIRST: ONE[FIRST] | {"local-ipv4s": own}}
    clouds.put_on(node, serve, variant, None, pages_of(variant, first))
    node.ebc("--variant", variant, "boot")
    node.write("/etc/cni/net.d/10-pods.conflist", f'{{"plugins": [{{"type": "{plug_in}"}}]}}')
    add_link(node, "ens6", SECOND)
    clouds.put_on(node, serve, variant, None, pages_of(variant, TWO | first))
    node.ebc("--variant", variant, command)
    text = "".join(rendered(node).values())
    assert re.findall(r"(?m)^Address=([\d.]+)", text) == taken
    assert FIRST in text
    assert (SECOND in text) == (plug_in == "bridge")


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize("variant", ["aws", "azure"])
def test_links_come_and_go(node, serve, variant):
    clouds.make_image(node)
    node.write("/usr/lib/systemd/system/systemd-networkd.service", "[Service]\n")
    node.write("/sys/class/net/ens5/address", FIRST)
    (node / "/sys/class/net/ens5/device").mkdir()
    (node / "/sys/class/net/ens5/device/driver").symlink_to(node.write("/sys/hv_netvsc", ""))
    for command, links, names in [
        ("boot", ONE, ["fallback"]),
        ("rerun", TWO, ["nic0", "nic1"]),
        ("rerun", ONE, ["nic0"]),
    ]:
        clouds.put_on(node, serve, variant, None, pages_of(variant, links))
        node.ebc("--variant", variant, command)
        files = (node / "/etc/systemd/network").glob("*.network")
        assert sorted(path.stem.rpartition("-")[2] for path in files) == names
