"""cloud-config's disk keys as settings."""

import pytest

from ebc_core.runtime.errors import Failure
from support.cloud_config import translated

LUN = "/dev/disk/azure/scsi1/lun0"
SCRATCH = "/dev/disk/platform/ephemeral0-part1"  # Only a boot knows the real one.
CLUSTER_API = f"""
disk_setup:
  {LUN}: {{table_type: gpt, layout: true, overwrite: false}}
fs_setup:
  - {{device: {LUN}, filesystem: ext4, label: etcd, extra_opts: [-E, lazy_itable_init=1]}}
  - {{device: ephemeral0.1, filesystem: ext4, replace_fs: ntfs}}
mounts:
  - [LABEL=etcd, /var/lib/etcddisk]
"""


TRANSLATED = {
    "growpart: {mode: auto, devices: [/]}": {"grow-root": True},
    "growpart: {mode: off}": {"grow-root": "filesystem"},
    "resize_rootfs: false": {"grow-root": "partition"},
    "growpart: {mode: 'off'}\nresize_rootfs: false": {"grow-root": False},
    "growpart: {devices: [/, /srv]}\nresize_rootfs: noblock": {
        "grow-root": True,
        "grow-partitions": ["/srv"],
    },
    "disk_setup: {sdb: {layout: [25, [75, 82]], overwrite: yes}}": {
        "disks": {
            "/dev/sdb": {
                "table": "mbr",
                "partitions": {"1": {"size": "25%"}, "2": {"mbr-type": "82"}},
                "wipe-table": "if-different",
            }
        }
    },
    "disk_setup: {/dev/sdb: {table_type: gpt, layout: [[100, 82]]}}\nmounts: [[sdb, none, swap]]": {
        "disks": {
            "/dev/sdb": {
                "table": "gpt",
                "partitions": {"1": {"type-guid": "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f"}},
            }
        },
        "swap": {"/dev/sdb-part1": {"optional": True}},
    },
    "disk_setup: {/dev/sdb: {layout: false}}": {},
    "device_aliases: {a: /dev/vdb}\nfs_setup: [{device: a, partition: 2, filesystem: xfs}]": {
        "filesystems": {"/dev/vdb-part2": {"format": "xfs"}}
    },
    "fs_setup: [{device: /dev/sdb, partition: none, filesystem: swap, overwrite: true}]": {
        "filesystems": {"/dev/sdb": {"format": "swap", "wipe-filesystem": True, "mount": False}}
    },
    "mounts: [[xvdh, /a, xfs, 'ro,x-systemd.requires=cloud-init.service', 0, 2]]": {
        "mounts": {"/a": {"device": "/dev/xvdh", "format": "xfs", "options": ["ro"]}}
    },
    "mounts: [['files.test:/x.1', /a, nfs, defaults]]": {
        "mounts": {"/a": {"device": "files.test:/x.1", "format": "nfs", "optional": True}}
    },
    "mounts: [[sdb, /a], [sdb, null], [ephemeral0, null]]": {"scratch-mount": False},
    "swap: {size: 2147483648}": {"swap": {"/swap.img": {"size": "2097152K", "optional": True}}},
    "swap: {filename: /s, size: auto, maxsize: 2G}": {
        "swap": {"/s": {"size-of-memory": True, "size": "2G", "optional": True}}
    },
    CLUSTER_API: {
        "disks": {LUN: {"table": "gpt", "partitions": {"1": {}}}},
        "filesystems": {
            LUN: {
                "format": "ext4",
                "partition": "auto",
                "label": "etcd",
                "options": ["-E", "lazy_itable_init=1"],
            },
            SCRATCH: {"format": "ext4", "replaces": "ntfs"},
        },
        "mounts": {
            "/var/lib/etcddisk": {"device": "LABEL=etcd", "format": "auto", "optional": True}
        },
    },
}


@pytest.mark.parametrize("text", TRANSLATED)
def test_translation(text, capfd):
    assert translated(text) == TRANSLATED[text]
    assert "warn" not in capfd.readouterr().err


REFUSED = {
    "growpart: {mode: fast}": "growpart.mode must be one of",
    "disk_setup: {data: {layout: true}}": "must name a device",
    "disk_setup: {sdb: {layout: remove}}": "set `overwrite: true`",
    "disk_setup: {sdb: {layout: [0, 100]}}": "must be a percentage",
    "disk_setup: {sdb: {layout: [20, 20, 20, 20, 20]}}": "a number from 1 to 4",
    "fs_setup: [{device: sdb}]": "has no filesystem",
    "fs_setup: [{device: sdb, filesystem: zfs}]": "must be one of ext4",
    "fs_setup: [{device: sdb, filesystem: xfs}, {device: sdb, filesystem: xfs}]": "same device",
    "mounts: [sdb, /a]": "must be a list of fstab fields",
    "mounts: [[sdb, /var]]": "would hide /var",
    "swap: {size: lots}": "a size with its unit",
}


@pytest.mark.parametrize("text", REFUSED)
def test_a_refusal_names_the_line(text):
    with pytest.raises(Failure) as caught:
        translated(text)
    assert REFUSED[text] in str(caught.value) and "line 2" in str(caught.value)
