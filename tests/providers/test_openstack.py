"""The config drive. test_platforms.py holds the service to the cases that all services share."""

import json

import pytest

from ebc_providers.sources import openstack
from support import servers
from support.node import HI, OK
from support.platforms import PLATFORMS, URL
from support.seeds import KEY, MEDIA, facts, layers_of, write_files

DRIVE = f"{MEDIA}/config-2"
META = {"uuid": "u-1", "hostname": "a.novalocal", "public_keys": {"mine": KEY}, "meta": {"k": "v"}}
TREE = {"meta_data.json": json.dumps(META), "user_data": OK}
FACTS = {"instance-id": "u-1", "hostname": "a.novalocal", "ssh-keys": [KEY], "tags": {"k": "v"}}
VENDOR = 'settings = { motd = "vendor", vendor = true }'


def test_the_drive_is_read_in_place_of_the_service(node, serve):
    server = serve(servers.site({"/openstack/latest/user_data": "settings.service = true"}))
    node.env[URL] = server.url
    node.dmi(product_name="OpenStack Nova")
    write_files(node, f"{DRIVE}/openstack/latest", TREE)
    node.write(f"{DRIVE}/openstack/2012-08-10/user_data", "settings.old = true")
    node.write(f"{DRIVE}/ec2/latest/meta-data.json", '{"instance-type": "m1", "public-ipv4": ""}')
    assert layers_of(node) == ["35-openstack-facts", "40-openstack"]
    assert node.settings() == HI | {
        "platform": FACTS | {"name": "openstack", "instance-type": "m1"}
    }
    assert not server.requests


@pytest.mark.parametrize("cloud", ["digitalocean", "cloudstack"])
def test_another_clouds_drive_and_service_are_delivered_once(node, serve, cloud):
    server = serve(PLATFORMS[cloud].service(b"settings.service = true"))
    node.dmi(**PLATFORMS[cloud].dmi)
    write_files(node, f"{DRIVE}/openstack/latest", TREE)
    for env in ({URL: server.url}, {}):
        assert layers_of(node, env=env) == [f"35-{cloud}-facts", f"40-{cloud}"]
        settings = node.settings()
        assert (settings.pop("platform")["name"], settings) == (cloud, HI)
    assert layers_of(node, "openstack") == ["35-openstack-facts", "40-openstack"]


def test_cloudstacks_own_files_are_enough_to_recognise_its_drive(node):
    items = {"instance-id.txt": "0042", "local_hostname.txt": "web\n", "public-keys.txt": KEY}
    write_files(node, f"{DRIVE}/cloudstack/metadata", items)
    node.write(f"{DRIVE}/cloudstack/userdata/user_data.txt", OK)
    platform = {"name": "cloudstack", "instance-id": "0042", "hostname": "web", "ssh-keys": [KEY]}
    assert (node.provide("cloudstack"), facts(node, "cloudstack")) == (HI, platform)
    write_files(node, f"{DRIVE}/openstack/latest", TREE | {"vendor_data.json": json.dumps(VENDOR)})
    assert layers_of(node) == ["35-cloudstack-facts", "40-cloudstack"]
    assert node.settings() == HI | {"vendor": True, "platform": platform}


@pytest.mark.parametrize(
    ("name", "content", "used", "warning"),
    [
        ("vendor_data.json", json.dumps(VENDOR), True, ""),
        ("vendor_data.json", json.dumps([7, VENDOR]), True, "not text"),
        ("vendor_data2.json", json.dumps({"cloud-init": VENDOR}), True, ""),
        ("vendor_data.json", '{"other": "agent"}', False, ""),
        ("vendor_data.json", "{", False, "skipping vendor data"),
    ],
)
def test_vendor_data_lies_under_user_data(node, capfd, name, content, used, warning):
    write_files(node, f"{DRIVE}/openstack/2018-08-27", TREE | {name: content})
    assert openstack.user_data().settings == HI | ({"vendor": True} if used else {})
    logged = capfd.readouterr().err
    assert warning in logged if warning else not logged


def test_broken_user_data_does_not_cost_the_facts_and_broken_meta_data_is_a_failure(node):
    write_files(node, f"{DRIVE}/openstack/latest", TREE | {"user_data": "[settings"})
    assert "latest/user_data" in node.refusal("openstack")
    assert facts(node, "openstack")["ssh-keys"] == [KEY]
    node.write(f"{DRIVE}/openstack/latest/meta_data.json", '{"uuid": ')
    assert "meta_data.json: JSON error" in node.run("openstack-facts-provider", code=1).stderr


def test_injected_files_lie_under_the_user_data(node, serve):
    places = {"/etc/a": "0000", "etc//b": "0001", "/etc/lost": "0002", "/etc/out": "../../x"}
    files = [{"path": path, "content_path": f"/content/{x}"} for path, x in places.items()]
    pages = {"/openstack/latest/meta_data.json": {"uuid": "1", "files": files}}
    pages |= {"/openstack/content/0000": "Nova's", "/openstack/content/0001": b"\xff\0"}
    service = PLATFORMS["openstack"].service(
        b'settings.provision.files."/etc/a".contents = "mine"', replace=pages
    )
    node.dmi(**PLATFORMS["openstack"].dmi)
    done = node.run("openstack-user-data-provider", env={URL: serve(service).url})
    assert json.loads(done.stdout)["json"]["provision"]["files"] == {
        "/etc/a": {"contents": "mine", "mode": 0o660},
        "/etc/b": {"contents": {"source": "data:;base64,/wA="}, "mode": 0o660},
    }
    assert done.stderr.count("warn: the injected file") == 2
