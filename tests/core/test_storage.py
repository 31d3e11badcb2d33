"""The settings for disks, and Ignition's storage section as those settings."""

import pytest

from ebc_core.runtime.errors import Failure
from ebc_core.schema.validation import validated
from ebc_core.settings.settings_json import Layer
from ebc_core.userdata.decode import decode
from support.ignition import config, data, refers

OLD = "2.3.0"
ROOT = "/dev/disk/by-partlabel/root"


def provision(*documents):
    layers = [Layer(f"l{n}", "", decode(d.encode(), f"l{n}")) for n, d in enumerate(documents)]
    return validated(layers).get("provision", {})


def storage(version="3.3.0", **sections):
    return config(version, storage=sections)


def disk(*partitions, **fields):
    return [{"device": "/dev/sdb", "partitions": list(partitions), **fields}]


TRANSLATED = {
    "partitions go by number, or else by label": (
        storage(
            disks=disk(
                {"number": 1, "label": "a", "sizeMiB": 100, "startMiB": 0, "resize": True},
                {"number": 0, "label": "b", "sizeMiB": 0},
                {"number": 3, "shouldExist": False, "wipePartitionEntry": True},
                wipeTable=False,
            )
        ),
        {
            "disks": {
                "/dev/sdb": {
                    "partitions": {
                        "1": {"label": "a", "size": "100M", "resize": True},
                        "b": {"size": "0"},
                        "3": {"should-exist": False, "wipe-partition-entry": True},
                    }
                }
            }
        },
    ),
    "RAID under LUKS under a file system": (
        storage(
            raid=[{"name": "r", "level": "mirror", "devices": ["/dev/sdb", "/dev/sdc"]}],
            luks=[
                {"name": "v", "device": "/dev/md/r", "keyFile": {"source": "data:,k"}, "clevis": {}}
            ],
            filesystems=[{"device": "/dev/mapper/v", "format": "xfs", "path": "/var/lib/data"}],
        ),
        {
            "raid": {"r": {"level": "raid1", "devices": ["/dev/sdb", "/dev/sdc"]}},
            "luks": {"v": {"device": "/dev/md/r", "key-file": {"source": "data:,k"}}},
            "filesystems": {"/dev/mapper/v": {"format": "xfs", "mount": "/var/lib/data"}},
        },
    ),
    "swap is left to a unit": (
        storage(filesystems=[{"device": "/dev/sdb", "format": "swap"}]),
        {"filesystems": {"/dev/sdb": {"format": "swap", "mount": False}}},
    ),
    "3: a child takes back its parent's wipe, and resizes one partition": (
        refers(
            data(storage(disks=disk({"number": 1, "sizeMiB": 9}, wipeTable=False))),
            storage={"disks": disk({"number": 1, "label": "a", "sizeMiB": 5}, wipeTable=True)},
        ),
        {"disks": {"/dev/sdb": {"partitions": {"1": {"label": "a", "size": "9M"}}}}},
    ),
    "2: sizes are sectors": (
        storage(OLD, disks=disk({"number": 1, "size": 4096, "start": 2048})),
        {"disks": {"/dev/sdb": {"partitions": {"1": {"size": "4096s", "start": "2048s"}}}}},
    ),
    "2: a file lands on the file system that it names": (
        storage(
            OLD,
            filesystems=[
                {
                    "name": "data",
                    "mount": {"device": "/dev/sdb", "format": "ext4", "create": {"force": True}},
                },
                {"name": "oem", "path": "/sysroot/usr/share/oem"},
            ],
            files=[{"filesystem": "data", "path": "/a"}, {"filesystem": "oem", "path": "/a"}],
        ),
        {
            "files": {
                "/mnt/ignition/data/a": {},
                "/usr/share/oem/a": {},
            },
            "filesystems": {
                "/dev/sdb": {
                    "format": "ext4",
                    "wipe-filesystem": True,
                    "mount": "/mnt/ignition/data",
                }
            },
        },
    ),
    "an entry that only describes the root": (
        storage(filesystems=[{"device": ROOT, "format": "xfs"}]),
        {},
    ),
}


@pytest.mark.parametrize("text, expected", TRANSLATED.values(), ids=TRANSLATED)
def test_ignition(text, expected):
    assert provision(text) == expected


def luks(**fields):
    return storage(luks=[{"name": "v", "device": "/dev/sdb", **fields}])


REFUSED = {
    "luks[0].cex would need an initramfs": luks(cex={"enabled": True}),
    "luks[0], on the root, would need": luks(device=ROOT),
    "filesystems[0], the root, would need": storage(
        filesystems=[{"device": ROOT, "format": "ext4", "wipeFilesystem": True}]
    ),
    "would hide /var": storage(filesystems=[{"device": "/dev/b", "format": "xfs", "path": "/var"}]),
    "does not match its sha256": luks(
        keyFile={"source": "data:,CANARY", "verification": {"hash": f"sha256-{'0' * 64}"}}
    ),
    "did you mean wipeVolume": luks(wipevolume=True),
    "storage.raid[0] has no name": storage(raid=[{"level": "raid1"}]),
    'the partition "1" twice': storage(disks=disk({"number": 1}, {"number": 1})),
    "missing `format`": storage(filesystems=[{"device": "/dev/sdb", "path": "/srv"}]),
}
REFUSED |= {
    message: f"[settings.provision]\n{lines}"
    for message, lines in {
        "must be a size such as": 'disks."/dev/b".partitions.a.size = "10"',
        "over 100%": 'disks."/dev/b".partitions = { a.size = "60%", b.size = "60%" }',
        "overlap": 'disks."/dev/b".partitions = { a = { start = "1M", size = "9M" }, '
        'b.start = "5M" }',
        "both use the number 1": 'disks."/dev/b".partitions = { 1 = {}, b.number = 1 }',
        "raid6 needs 4": 'raid.r = { level = "raid6", devices = ["/dev/b"] }',
        "both use /dev/b": 'luks.v.device = "/dev/b"\nfilesystems."/dev//b".format = "xfs"',
        "made after it": 'luks.v.device = "/dev/b"\ndisks."/dev/mapper/v".partitions.a = {}',
        "at most 12 bytes": 'filesystems."/dev/b" = { format = "xfs", label = "thirteen-long" }',
        "both use /srv": 'filesystems."/dev/b" = { format = "xfs", mount = "/srv/" }\n'
        'mounts."/srv".device = "LABEL=x"',
        "on one line": 'mounts."/srv" = { device = "x", options = ["a\\nCANARY"] }',
        "is a device": 'swap."/dev/b".size = "1G"',
    }.items()
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusal(message):
    with pytest.raises(Failure) as caught:
        provision(REFUSED[message])
    assert message in str(caught.value)
    assert "CANARY" not in str(caught.value)


def test_a_later_layer_withdraws_a_partition():
    first = 'settings.provision.disks."/dev/b".partitions = { a.size = "1G", b = {} }'
    second = 'settings.provision.disks."/dev/b".partitions.a = false'
    assert provision(first, second) == {"disks": {"/dev/b": {"partitions": {"b": {}}}}}
