"""A platform's names for its disks, and the scratch disk and swap that are used unasked."""

import os
import subprocess

import pytest

from ebc_providers.sources import azure, ec2, openstack
from support import clouds
from support.platforms import URL

SOURCES = {"aws": ec2, "azure": azure, "openstack": openstack}
AZURE = "/dev/disk/azure/resource"
STORE = {"nvme1n1/device/model": "Amazon EC2 NVMe Instance Storage        "}
STORE |= {"nvme1n1/device/address": "0000:00:1f.0", "nvme0n1/device/model": "Amazon Elastic"}


def mapping(**devices):
    pages = {}
    for version in ("2021-07-15", "latest"):
        folder = f"/{version}/meta-data/block-device-mapping/"
        pages |= {folder: "\n".join(devices)} | {folder + x: devices[x] for x in devices}
    return pages


def disks(*names):
    return {f"{name}/size": "8" for name in names}


@pytest.mark.parametrize(
    ("variant", "given", "block", "name", "device"),
    [
        ("aws", {"ephemeral0": "sdb"}, {}, "ephemeral0", "/dev/sdb"),
        ("aws", {"ephemeral0": "sdb"}, disks("xvda", "xvdb"), "ephemeral", "/dev/xvdb"),
        ("aws", {"ephemeral1": "sdc"}, disks("xvda", "xvdc"), "ephemeral1.2", "/dev/xvdc-part2"),
        ("aws", {"ephemeral0": "sdb"}, disks("xvda"), "ephemeral0", None),
        ("aws", {"ephemeral0": "sdb"}, disks("nvme0n1", "nvme1n1"), "ephemeral0", None),
        ("aws", {}, STORE, "ephemeral0", "/dev/disk/by-path/pci-0000:00:1f.0-nvme-1"),
        ("aws", {}, {}, "ephemeral0", None),
        ("azure", {}, {}, "ephemeral0", f"{AZURE}-part1"),
        ("azure", {}, {}, "ephemeral1", None),
        ("openstack", {"ephemeral0": "/dev/vdb"}, disks("vda", "vdb"), "ephemeral0", "/dev/vdb"),
        ("openstack", {}, {}, "ephemeral0", None),
    ],
)
def test_a_name_means_the_platforms_disk_or_nothing(
    node, serve, monkeypatch, capfd, variant, given, block, name, device
):
    for path, text in block.items():
        node.write(f"/sys/block/{path}", text)
    config = f"#cloud-config\nmounts: [[{name}, /scratch]]".encode()
    monkeypatch.setenv(URL, clouds.put_on(node, serve, variant, config, mapping(**given)).url)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "")
    mounts = SOURCES[variant].user_data().settings.get("provision", {}).get("mounts", {})
    assert [each["device"] for each in mounts.values()] == [device] * bool(device)
    assert ("the platform has no disk" in capfd.readouterr().err) == (not device)


def image(node, path, *maker):
    file = node.write(path, b"", 0o600)
    os.truncate(file, 4 << 20)
    if maker:
        subprocess.run([*maker, file], check=True, capture_output=True)


MOUNT, SWAP = "/dev/vdb at /mnt", "use /dev/vdc"


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize(
    ("config", "files", "expected"),
    [
        ("", {}, {MOUNT, SWAP}),
        ("", {"/etc/fstab": "/dev/vdb /mnt auto nofail,comment=cloudconfig 0 2\n"}, {MOUNT, SWAP}),
        ("", {"/etc/fstab": "LABEL=ephemeral0 /srv auto defaults\n/dev/vdc none swap sw\n"}, set()),
        ("", {"/mnt/the-images": ""}, {SWAP}),
        ("", {"/dev/vdb": "\0" * 9000, "/dev/vdc": "\0" * 9000}, set()),
        ("mounts: [[ephemeral0, null], [swap, null]]", {}, set()),
        ("mounts: [[ephemeral0, /srv]]", {}, {"/dev/vdb at /srv", SWAP}),
        ("mounts: [[LABEL=ephemeral0, /srv]]", {}, {"LABEL=ephemeral0 at /srv", SWAP}),
        ("mounts: [[tmpfs, /mnt/a, tmpfs]]", {}, {"tmpfs at /mnt/a", SWAP}),
        ("write_files: [{path: /mnt/a}]", {}, {SWAP}),
        ("disk_setup: {/dev/vdb: {layout: true}}", {}, {SWAP}),
    ],
)
def test_the_flavours_disks_are_used_unless_something_else_has_them(
    node, serve, config, files, expected
):
    clouds.make_image(node)
    image(node, "/dev/vdb", "mkfs.ext4", "-q", "-L", "ephemeral0")
    image(node, "/dev/vdc", "mkswap")
    (node / "/dev/disk/by-label").mkdir(parents=True)
    (node / "/dev/disk/by-label/ephemeral0").symlink_to("../../vdb")
    for path, text in (files | {f"/sys/block/vd{x}/size": "8" for x in "abc"}).items():
        node.write(path, text)
    user_data = f"#cloud-config\n{config}".encode()
    clouds.put_on(node, serve, "openstack", user_data, mapping(swap="/dev/vdc"))
    lines = node.ebc("--variant", "openstack", "boot").stdout.splitlines()
    listed = [line.split(None, 2) for line in lines if line.split()[1:2] in (["mount"], ["swap"])]
    assert {what for *_, what in listed} == expected


@pytest.mark.slow
@pytest.mark.as_root
@pytest.mark.parametrize(
    ("file", "agents_line", "is_formatted"),
    [("DATALOSS_WARNING_README.txt", "n", True), ("mine", "n", False), (None, "y", False)],
)
def test_azures_disk_is_formatted_if_it_is_empty_and_not_the_agents(
    node, serve, file, agents_line, is_formatted
):
    clouds.make_image(node)
    clouds.enable(node, "waagent.service")
    config = node.write("/etc/waagent.conf", f"ResourceDisk.Format={agents_line}\n")
    image(node, f"{AZURE}-part1", "mkntfs", "--fast", "--force")
    if file:
        subprocess.run(["ntfscp", node / f"{AZURE}-part1", config, file], check=True)
    for path, text in disks("sda", "sdb").items():
        node.write(f"/sys/block/{path}", text)
    clouds.put_on(node, serve, "azure")
    listed = node.ebc("--variant", "azure", "boot").stdout
    assert (f"{AZURE}-part1 as ext4" in listed, "at /mnt" in listed) == (is_formatted,) * 2
