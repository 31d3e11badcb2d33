"""A NoCloud seed with a network config, a host name and keys, and `check` on a network config."""

import io
import json

import pycdlib
import pytest
import yaml

from ebc_publish import seed
from support.node import HI, OK
from support.publishing import PROGRAM
from support.seeds import MEDIA

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
OTHER_KEY = KEY[:-1] + 'h Zoë "at": home # 🔑'
VERSION_2 = "version: 2\nethernets:\n  eth0:\n    addresses: [192.0.2.7/24]\n"
VERSION_1 = {
    "version": 1,
    "config": [{"type": "physical", "name": "eth0", "subnets": [{"type": "dhcp"}]}],
}


def test_the_providers_read_the_whole_seed(node):
    keys = node.write("keys", f"\ufeff# Ours\r\n{KEY} \r\n\r\n{OTHER_KEY}\r\n")
    flags = ("--network-config", node.write("net.yaml", VERSION_2), "--hostname", "no")
    flags += ("--ssh-key", keys, "--ssh-key", KEY, "-o", node / "seed.iso")
    node.run(PROGRAM, "iso", "--nocloud", *flags, stdin=OK.decode())
    disc = pycdlib.PyCdlib()
    disc.open_fp(io.BytesIO((node / "seed.iso").read_bytes()))
    for name in ("user-data", "meta-data", "network-config"):
        with disc.open_file_from_iso(joliet_path=f"/{name}") as file:
            node.write(f"{MEDIA}/cidata/{name}", file.read())
    found = json.loads(node.run("nocloud-facts-provider").stdout)["json"]
    assert found["platform"]["hostname"] == "no"
    assert found["platform"]["ssh-keys"] == [KEY, OTHER_KEY]
    assert found["provision"]["network"]["ethernets"]["eth0"]["addresses"] == ["192.0.2.7/24"]
    assert node.provide("nocloud") == HI
    node.run(PROGRAM, "iso", "--nocloud", *flags)
    assert b"motd" not in (node / "seed.iso").read_bytes()


def test_any_change_gives_another_instance_id(node):
    one, other = (node.write(x, VERSION_2.replace(".7", f".{x}")) for x in "78")
    given = {"user_data": OK, "network_config": str(one), "hostname": "a", "ssh_keys": [KEY]}
    changes = [{}, {}, {"user_data": b""}, {"hostname": "b"}, {"hostname": None}, {"ssh_keys": []}]
    changes += [{"ssh_keys": [OTHER_KEY]}, {"network_config": str(other)}, {"network_config": None}]
    ids = [yaml.safe_load(seed.contents(**given | x)["meta-data"])["instance-id"] for x in changes]
    assert ids[0] == ids[1] and len(set(ids)) == len(ids) - 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "content", "message"),
    [
        ("--ssh-key", "-----BEGIN OPENSSH PRIVATE KEY-----\nsecret\n", "line 1 is a private key"),
        ("--ssh-key", f"{KEY}\n{KEY[:-8]}", "line 2 is cut short"),
        ("--ssh-key", KEY.encode("utf-16"), "save it as UTF-8"),
        ("--ssh-key", "# None\n", "holds no SSH key"),
        ("--hostname", "", "only letters"),
        ("--network-config", VERSION_2.replace(".7/", ".777/"), "addresses"),
        ("--network-config", VERSION_2.replace("ethernets", "ethernet"), "ethernet"),
        ("--network-config", "", "describes no network"),
    ],
)
def test_a_faulty_part_is_refused(node, flag, content, message):
    flags = ("--nocloud", flag, node.write("file", content), "-o", node / "seed.iso")
    done = node.run(PROGRAM, "iso", *flags, code=None)
    assert done.returncode and message in done.stderr and not (node / "seed.iso").exists()


def test_no_input_is_passed_over_or_overwritten(node):
    network = node.write("net.yaml", VERSION_2)
    flags = ("iso", "--network-config", network, "-o", network)
    assert "go with --nocloud" in node.run(PROGRAM, *flags, code=2).stderr
    assert "one of the input files" in node.run(PROGRAM, *flags, "--nocloud", code=2).stderr
    done = node.run(PROGRAM, "iso", "--nocloud", network, "-o", node / "a.iso", code=1)
    assert "give it to --network-config" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yaml", VERSION_2),
        ("a.yaml", "\ufeff---\r\n# Ours\r\n" + VERSION_2.replace("\n", " \r\n")),
        ("a.yaml", yaml.safe_dump({"network": VERSION_1})),
        ("a.yaml", "network: {config: disabled}"),
        ("a.json", json.dumps(VERSION_1, indent="\t")),
        ("interfaces", "auto eth0\niface eth0 inet dhcp\n"),
        ("network-config", f"#cloud-config\n{VERSION_2}"),
    ],
)
def test_check_knows_a_network_config(node, name, content):
    done = node.ebc("check", "--strict", path := node.write(name, content))
    assert done.stdout == f"{path} is a valid network-config, for a NoCloud seed.\n"


def test_check_names_each_fault_of_a_seed(node):
    faulty = VERSION_2.replace(".7/", ".777/") + "    mtu: big\n"
    files = node.write("user-data", OK), node.write("network-config", faulty)
    errors = json.loads(node.ebc("check", "--format=json", *files, code=1).stdout)["errors"]
    assert [each["file"] for each in errors] == [str(files[1])] * 2
    said = node.ebc("check", files[0], "-", stdin=VERSION_2).stdout
    assert "stdin is a valid network-config" in said and "Valid. Sets" in said
    cloud_config = f"runcmd: [a]\n{yaml.safe_dump({'network': VERSION_1})}"
    assert "exactly #cloud-config" in node.ebc("check", "-", stdin=cloud_config, code=1).stderr
