"""The providers read what cloud-localds, openstacksdk and Nova write and serve."""

import json

import pytest

from support.node import HI, OK
from support.seeds import KEY, MEDIA, facts
from system.rig import seed_makers

VENDOR = 'settings = { motd = "vendor", vendor = true }'
BOTH = HI | {"vendor": True}
UUID = "11111111-2222-4333-8444-555555555555"


@pytest.fixture(scope="session")
def nova_modules():
    return seed_makers.nova_modules()


@pytest.mark.parametrize("file_system", ["iso", "vfat"])
def test_a_seed_from_cloud_localds(node, tmp_path, file_system):
    meta_data = f"instance-id: one\npublic-keys: [{KEY}]\n"
    image = seed_makers.cloud_localds(
        tmp_path / "seed", OK.decode(), meta_data, VENDOR, file_system
    )
    seed_makers.extract(image, node / f"{MEDIA}/cidata")
    assert node.provide("nocloud") == BOTH
    assert facts(node, "nocloud") == {"name": "nocloud", "instance-id": "one", "ssh-keys": [KEY]}


def test_a_drive_from_openstacksdk(node, tmp_path):
    meta_data = {"uuid": UUID, "public_keys": {"0": KEY}}
    image = seed_makers.openstacksdk_drive(
        tmp_path / "drive", meta_data, OK, {"cloud-init": VENDOR}
    )
    seed_makers.extract(image, node / f"{MEDIA}/config-2")
    assert node.provide("openstack") == BOTH
    assert facts(node, "openstack") == {"name": "openstack", "instance-id": UUID, "ssh-keys": [KEY]}


def test_novas_service_and_drive_give_the_same(node, tmp_path, private, nova_modules):
    instance = {"uuid": UUID, "name": "web-1", "key": KEY, "address": "192.0.2.7"}
    given = instance | {"user_data": OK.decode()}
    url = seed_makers.start_nova(private, nova_modules, tmp_path, given, {"cloud-init": VENDOR})
    platform = {
        "name": "openstack",
        "instance-id": UUID,
        "hostname": "web-1.novalocal",
        "zone": "zone-1",
        "instance-type": "m1.small",
        "private-ipv4": "192.0.2.7",
        "tags": {"role": "web"},
        "ssh-keys": [KEY],
    }
    link = {"match": {"macaddress": "52:54:00:00:00:01"}, "addresses": ["192.0.2.7/24"]}
    network = {"ethernets": {"nic0": link}}
    expected = BOTH | {"platform": platform, "provision": {"network": network}}
    show = ("early-boot-config", "--variant", "generic", "--log-level", "warn", "show")
    node.dmi(product_name="OpenStack Nova")

    def served():
        done = node.run(*private.prefix, *show, env={"EARLY_BOOT_CONFIG_METADATA_URL": url})
        assert done.stderr == ""
        return json.loads(done.stdout)

    assert served() == expected
    (tmp_path / "instance.json").write_text(json.dumps(instance | {"user_data": None}))
    assert served() == expected | {"motd": "vendor"}
    seed_makers.extract(tmp_path / "drive.iso", node / f"{MEDIA}/config-2")
    assert served() == expected
