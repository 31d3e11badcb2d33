"""Devices that look blank and are not, and what reaches /etc/fstab."""

import json
import os

import pytest

from ebc_apply.disks import planner, uses
from ebc_apply.disks.model import Device, Key, Machine, Memory, Slot
from ebc_apply.disks.steps import MountAt, StoreSecret
from ebc_core.runtime.block_devices import Content
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.userdata.decode import decode

GIB = 1 << 30
SLOT = Slot(1, 1 << 20, GIB // 2, "linux", "33333333-0000-4000-8000-000000000000", "data")
FORMAT = 'filesystems."/dev/sdb".format = "ext4"'
ON_PARTITION = 'filesystems."/dev/sdc1".format = "ext4"'


def plan(text, use_of_sdc=""):
    text = text if text[0] in "#{" else f"[settings.provision]\n{text}"
    devices = [
        Device("/dev/sdb", GIB),
        Device("/dev/sdc", GIB, Content(table="gpt", table_id="t"), (SLOT,), use=use_of_sdc),
        Device("/dev/sdc1", SLOT.size, disk="/dev/sdc", slot=SLOT),
    ]
    machine = Machine(
        {device.path: device for device in devices},
        real_path=lambda name: {"/dev/disk/by-id/b": "/dev/sdb"}.get(name, name),
        content_at=lambda *_: Content(),
        key_opens=lambda *_: True,
        is_half_made=lambda *_: False,
        file_format=lambda _: None,
        mounted={},
        swaps=frozenset(),
        keys={"v": Key("/key", "given")},
        has_tpm=False,
        configured=list(uses.configured()),
    )
    provision = parse(decode(text.encode(), "in")).provision
    return planner.plan(provision, machine, Memory(), lambda: SLOT.guid)


@pytest.mark.parametrize(
    "file, line, settings",
    [
        ("crypttab", "old /dev/disk/by-id/b /key plain", FORMAT),
        ("crypttab", "old UUID=1 none luks,header=/dev/sdb", 'luks.v.device = "/dev/sdb"'),
        ("crypttab", "old UUID=1 /dev/sdb keyfile-size=64", FORMAT),
        ("crypttab", f"old PARTUUID={SLOT.guid} /key plain", ON_PARTITION),
        ("fstab", 'PARTLABEL="data" /srv auto noauto', ON_PARTITION),
        ("fstab", "/dev/sdb /srv odd", 'disks."/dev/sdb".partitions.a = {}'),
        ("veritytab", "v /dev/x /dev/sdb 00", 'raid.r = { level="raid1", devices=["/dev/sdb"] }'),
    ],
)
def test_a_device_that_the_image_names_is_not_blank(node, file, line, settings):
    assert plan(settings).making
    node.write(f"/etc/{file}", f"\n{line}\n")
    with pytest.raises(Failure, match=f"/etc/{file} names it"):
        plan(settings)


def test_a_wipe_key_a_comment_or_our_own_line_lets_it_be_formatted(node):
    node.write("/etc/fstab", "#/dev/sdb /a ext4\n/dev/sdb /b ext4 nofail,x-early-boot-config 0 2\n")
    assert [step.action for step in plan(FORMAT).making] == ["format"]
    node.write("/etc/crypttab", "old /dev/sdb /key plain\n")
    made = plan('filesystems."/dev/sdb" = { format = "ext4", wipe-filesystem = true }')
    assert [step.action for step in made.making] == ["format"]


def test_a_partition_of_a_disk_in_use_is_not_formatted():
    with pytest.raises(Failure, match="its disk /dev/sdc is in use by /dev/dm-0"):
        plan(ON_PARTITION, use_of_sdc="is in use by /dev/dm-0")


def test_a_loop_device_and_a_writer_count_as_uses_but_a_reader_does_not(node):
    node.write("/sys/block/loop3/loop/backing_file", "/dev/sdb\n")
    (node / "/proc/7").mkdir(parents=True)
    (node / "/proc/7/fd").symlink_to("/proc/self/fd")
    with open("/dev/zero", "rb"), open(os.devnull, "wb"):
        found = uses.running()
    assert found["/dev/sdb"] == "is in use by /dev/loop3"
    assert found[os.devnull] == "is open for writing in process 7" and "/dev/zero" not in found


def test_a_partition_with_a_high_number_may_be_absent():
    def config(**fields):
        disk = {"device": "/dev/sdc", "partitions": [{"number": 200, **fields}]}
        return json.dumps({"ignition": {"version": "3.3.0"}, "storage": {"disks": [disk]}})

    assert plan(config(shouldExist=False)).making == []
    with pytest.raises(Failure, match="from 1 to 128"):
        plan(config())


@pytest.mark.parametrize("space", ["\\040", " "])
def test_a_space_is_escaped_once(space):
    made = plan(f"#cloud-config\nmounts: [['//srv/My{space}Share', '/mnt/a{space}b', cifs]]")
    assert made.fstab[0].text.startswith("//srv/My\\040Share /mnt/a\\040b cifs ")
    assert made.mounting[0].commands[0][:2] == ("//srv/My Share", "/mnt/a b")


@pytest.mark.parametrize(
    "kind, options, option, text",
    [
        ("cifs", "username=u,password=CANARY", "username=u,credentials", "password=CANARY\n"),
        ("smb3", "user=u%CANARY", "username=u,credentials", "password=CANARY\n"),
        ("ceph", "name=u,secret=CANARY==", "name=u,secretfile", "CANARY=="),
    ],
)
def test_a_mounts_password_goes_into_a_file(kind, options, option, text):
    made = plan(f"#cloud-config\nmounts: [[//srv/a, /mnt/a, {kind}, '{options}']]")
    store, mount = (command for step in made.mounting for command in step.commands)
    assert (type(store), type(mount), store.text) == (StoreSecret, MountAt, text)
    assert f" {option}={store.path}," in made.fstab[0].text
    assert "CANARY" not in f"{made.fstab}{mount}"
