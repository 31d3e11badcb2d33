"""The disks phase in the guest, with the real tools. See also test_disk_stacks.py."""

import hashlib
import shutil
import subprocess

import pytest

from support.node import SETTINGS as DELIVERED
from system.rig.commands import run
from system.rig.guest import PATIENT

pytestmark = pytest.mark.long

FW_CFG = "opt/com.coreos/config"
BY_ID = "/dev/disk/by-id/virtio"
SETTINGS = f"""
[settings.cluster]
role = "worker"
node-ip = "192.0.2.10"
state = {{ path = "/state", device = "/dev/mapper/state" }}

[settings.provision]
swap."/swapfile".size = "16M"
mounts."/mnt/my cache" = {{ device = "tmpfs", format = "tmpfs", options = ["size=1m"] }}
disks."/dev/nvme0n1".partitions.extra.start = "2900M"
luks.state.device = "/dev/disk/by-partlabel/state"
files."/srv/xfs/hello".contents = "on the mount"

[settings.provision.disks."{BY_ID}-data".partitions]
xfs.size = "300M"
btrfs.size = "120M"
vfat.size = "8M"
swap.size = "8M"
state = {{}}

[settings.provision.filesystems]
"/dev/disk/by-partlabel/xfs" = {{ format = "xfs", mount = "/srv/xfs" }}
"/dev/disk/by-partlabel/btrfs" = {{ format = "btrfs", mount = "/srv/btrfs" }}
"/dev/disk/by-partlabel/vfat" = {{ format = "vfat", mount = "/srv/xfs/vfat", label = "FAT" }}
"/dev/disk/by-partlabel/swap".format = "swap"

[settings.provision.filesystems."{BY_ID}-old"]
format = "ext4"
mount = "/srv/old"
mount-options = ["x-systemd.device-timeout=10s"]
wipe-filesystem = true
"""
STATE = """
section mounts; findmnt -rno TARGET,FSTYPE | grep -E '^/(srv|mnt|state)' | sort
section swap; swapon --noheadings --show=TYPE | sort
section hello; cat /srv/xfs/hello; findmnt -no TARGET -T /srv/xfs/hello
section state; findmnt -no SOURCE /state
"""
FIRST_BOOT = f"""
{STATE}
section root; df --output=size -BM / | tail -1
section extra; lsblk -no PARTLABEL /dev/nvme0n1p2
section old; ls /srv/old
section fstab; findmnt --verify
echo kept >/srv/old/new
try() {{
    section $1; settings=$2; shift 2
    printf '[settings.provision]\\n%b' "$settings" | ebc-apply --phase disks "$@" - 2>&1 || true
}}
BLANK='filesystems."{BY_ID}-blank".format = "ext4"\\n'
WIPE='{{ format = "ext2", wipe-filesystem = true }}'
try mismatch "$BLANK"'filesystems."{BY_ID}-photos".format = "ext2"'
try dry-run 'filesystems."{BY_ID}-photos" = '"$WIPE" --dry-run
try missing "$BLANK"'filesystems."{BY_ID}-absent".format = "ext4"' --timeout 3
try root-disk 'disks."/dev/nvme0n1".wipe-table = true'
try in-use 'filesystems."/dev/disk/by-partlabel/btrfs" = '"$WIPE"
truncate --size=8M /var/late.img
modprobe loop
{{
    until grep -q 'waiting: there is no device /dev/loop7' /run/rig-output; do sleep 1; done
    losetup /dev/loop7 /var/late.img
}} &
try late 'filesystems."/dev/loop7".format = "ext4"'
section again; ebc-apply --phase disks 2>/dev/null; cat /srv/old/new
"""
SECOND_BOOT = f"""
{STATE}
section again; journalctl -b -o cat -u early-boot-config -u ebc-apply | grep -E 'wrote|made' || true
sed -i 's#/srv/xfs/hello#/srv/old/hello#; s#"/state"#"/srv/old/state"#' {DELIVERED}
section file; ebc-apply --phase files || true
section prepare; ebc-cluster prepare || true
section hidden; ls -A /srv/old
"""
MOUNTS = [
    "/mnt/my\\x20cache tmpfs",
    "/srv/btrfs btrfs",
    "/srv/old ext4",
    "/srv/xfs xfs",
    "/srv/xfs/vfat vfat",
    "/state ext4",
]


def with_a_small_root_partition(guest):
    """As when an image of 1 GiB is written to a disk of 3 GiB. Gives the kernel's argument."""
    image = guest.folder / "root.img"
    run("truncate", "--size=1026M", image)
    table = "label: gpt\nstart=2048, size=1024M\n"
    subprocess.run(["sfdisk", "--quiet", image], input=table, text=True, check=True)
    run("mkfs.ext4", "-q", "-b4096", "-E", "offset=1048576", "-d", guest.root, image, "1G")
    run("truncate", "--size=3G", image)
    shutil.rmtree(guest.root)
    return "root=/dev/nvme0n1p1"


def digests(guest, *names):
    return [hashlib.sha256(guest.disks[name].read_bytes()).hexdigest() for name in names]


def test_disks_are_made_once_come_back_after_a_reboot_and_lose_no_data(new_guest, tmp_path):
    sizes = {"data": 520, "old": 16, "photos": 16, "blank": 16}
    guest = new_guest("qemu", "cloud", "cluster", files=PATIENT, disks=sizes)
    guest.systemctl("mask", "ebc-cluster-watch.service")
    (tmp_path / "holiday.jpg").write_text("precious")
    for name in ("old", "photos"):
        run("mkfs.ext4", "-q", "-L", name, "-d", tmp_path, guest.disks[name])
    untouched = digests(guest, "photos", "blank")
    options = {"fw_cfg": {FW_CFG: SETTINGS}, "kernel_args": with_a_small_root_partition(guest)}

    def check_state(boot, mounts):
        assert boot.section("mounts").splitlines() == mounts
        assert boot.section("swap").split() == ["file", "partition"]
        assert boot.section("hello") == "on the mount/srv/xfs"
        assert boot.section("state") == "/dev/mapper/state"

    first = guest.boot(FIRST_BOOT, **options, timeout=2400)
    check_state(first, MOUNTS)
    assert 2700 < int(first.section("root").removesuffix("M")) < 2900
    assert first.section("extra") == "extra"
    assert first.section("old") == "lost+found"
    for name, text in {
        "mismatch": 'holds ext4 labelled "photos", and not ext2, so nothing was changed',
        "dry-run": 'which holds ext4 labelled "photos" (DESTRUCTIVE)',
        "missing": f"there is no device {BY_ID}-absent after 3 s",
        "root-disk": "/dev/nvme0n1p1 holds the root file system",
        "in-use": "it is mounted at /srv/btrfs",
        "late": "format /dev/loop7 as ext4",
    }.items():
        assert text in first.section(name)
    assert first.section("again") == "kept"
    assert digests(guest, "photos", "blank") == untouched

    del guest.disks["old"]  # The boot must go on without it, and the other disks change names.
    second = guest.boot(SECOND_BOOT, **options, timeout=2400)
    check_state(second, [line for line in MOUNTS if "old" not in line])
    assert second.section("again") == "", "only the cluster's state is mounted again"
    for name in ("file", "prepare"):
        assert "belongs on the mount /srv/old, which is not mounted" in second.section(name)
    assert second.section("hidden") == ""
