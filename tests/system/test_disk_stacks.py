"""RAID, LUKS with a TPM, power cuts and kills, in the guest."""

import json

import pytest

from support.ignition import config, file
from support.node import MARKER
from system.rig.commands import run
from system.rig.guest import PATIENT
from system.rig.tpm import tpm

pytestmark = pytest.mark.long

FW_CFG = "opt/com.coreos/config"
BY_ID = "/dev/disk/by-id/virtio"
TIMEOUT = 3000


def test_raid_and_luks_with_a_tpm_are_mounted_again_after_a_reboot(new_guest, tmp_path):
    members = [f"{BY_ID}-a", f"{BY_ID}-b"]
    stack = {
        "raid": [{"name": "pair", "level": "mirror", "devices": members}],
        "luks": [{"name": "vault", "device": "/dev/md/pair"}],
        "filesystems": [{"device": "/dev/mapper/vault", "format": "ext4", "path": "/srv"}],
        "files": [file("/srv/secret", "CANARY-IN-THE-VAULT")],
    }
    overrides = {"/local/user-data-overrides.toml": "settings.provision.luks.vault.tpm2 = true"}
    guest = new_guest("qemu", "apply", files=overrides | PATIENT, disks={"a": 64, "b": 64})
    script = """
    section secret; cat /srv/secret
    section stack; lsblk -rsno TYPE /dev/mapper/vault
    section keys; find /etc/luks /var/lib/early-boot-config/luks -type f 2>/dev/null || true
    section header; cryptsetup luksDump --dump-json-metadata /dev/md/pair
    """
    # As on a new machine that gets the old one's disks: nothing is open, and nothing remembered.
    again = """
    section closing; systemctl stop srv.mount systemd-cryptsetup@vault.service
    mdadm --stop /dev/md/pair
    rm /var/lib/early-boot-config/disks.json
    section again; ebc-apply --phase disks 2>/dev/null | cut -d' ' -f1; cat /srv/secret
    """
    for more in ("", again):
        with tpm(tmp_path / "tpm") as device:
            given = {FW_CFG: config(storage=stack)}
            boot = guest.boot(script + more, fw_cfg=given, qemu_args=device, timeout=TIMEOUT)
        assert boot.section("secret") == "CANARY-IN-THE-VAULT"
        assert boot.section("stack").split() == ["crypt", "raid1", "disk", "disk"]
        assert boot.section("keys") == ""
        header = json.loads(boot.section("header"))
        assert [token["type"] for token in header["tokens"].values()] == ["systemd-tpm2"]
        assert len(header["keyslots"]) == 1
    assert boot.section("again").split() == ["assemble", "open", "mount", "CANARY-IN-THE-VAULT"]
    assert b"CANARY" not in guest.disks["a"].read_bytes()


TWO_WIPES = f"""#cloud-config
disk_setup:
  {BY_ID}-b: {{table_type: gpt, layout: true, overwrite: true}}
fs_setup:
  - {{device: {BY_ID}-a, filesystem: ext4, label: first, overwrite: true}}
  - {{device: {BY_ID}-b, partition: 1, filesystem: xfs, label: second, overwrite: true}}
mounts: [[LABEL=first, /a], [LABEL=second, /b]]
"""
# The first file system gets a file. The second is left as mkfs.xfs leaves it until its last write.
# Then the kernel restarts, and writes out nothing more.
POWER_CUT = r"""#!/bin/sh -e
/sbin/mkfs.xfs "$@"
grep -q rig.cut /proc/cmdline || exit 0
for device; do :; done
printf '\001' | dd of=$device bs=1 seek=126 conv=notrunc,fsync
debugfs -w -R 'write /etc/os-release written-since' /dev/disk/by-id/virtio-a
python3 -c 'import ctypes; ctypes.CDLL(None).reboot(0x1234567)'
"""


def test_after_a_power_cut_nothing_is_wiped_again_and_the_rest_is_finished(new_guest):
    files = {"/usr/local/sbin/mkfs.xfs": POWER_CUT}
    guest = new_guest("qemu", "apply", files=files, disks={"a": 16, "b": 320})
    for disk in guest.disks.values():
        run("mkfs.ext4", "-q", "-L", "old", disk)
    options = {"fw_cfg": {FW_CFG: TWO_WIPES}, "timeout": TIMEOUT}
    guest.boot(kernel_args="rig.cut", reboots=True, **options)
    script = """
    section a; ls /a
    section b; touch /b/file; findmnt -rno FSTYPE,LABEL /b
    early-boot-config status
    """
    boot = guest.boot(script, **options)
    assert boot.section("a").split() == ["lost+found", "written-since"]
    assert boot.section("b").splitlines()[0] == "xfs second"


EVERYTHING = f"""[settings.provision]
disks."{BY_ID}-a" = {{ wipe-table = true, partitions.half = {{}} }}
raid.pair = {{ level = "raid1", devices = ["{BY_ID}-a-part1", "{BY_ID}-b"], wipe-devices = true }}
luks.vault = {{ device = "/dev/md/pair", wipe-volume = true }}
filesystems."/dev/mapper/vault" = {{ format = "ext4", mount = "/srv", wipe-filesystem = true }}
swap."/srv/swap".size = "1M"
"""
# Each run is killed just before the first write that no earlier run was killed at.
KILL_AT_EACH_STEP = r"""
import os, re, signal, sys
from ebc_apply.disks import storage
from ebc_apply.run import run
from ebc_core.settings.schema import full
from ebc_core.userdata import named_files

def only_reads(words):
    tools = ("blkid", "udevadm")
    return words[0] in tools or {"--json", "--examine", "--test-passphrase"} & set(words)

def audit(event, arguments):
    if event == "subprocess.Popen":
        words = [os.path.basename(arguments[1][0]), *arguments[1][1:]]
        step = None if only_reads(words) else " ".join(words)
    elif event == "os.rename":
        step = f"rename {os.path.basename(arguments[1])}"
        if "disks.json" in step:
            source = os.open(arguments[0], os.O_RDONLY, dir_fd=max(arguments[2], 0) or None)
            step += " " + " ".join(re.findall('"stage": "(.)', os.read(source, 99999).decode()))
    else:
        return
    if step is None:
        return
    step = re.sub(r"/proc/\d+/fd/\d+|[0-9a-f-]{36}|/dev/(md\d+|dm-\d+)", "X", step)
    with open("/run/seen", "a+") as seen:
        seen.seek(0)
        is_new = step + "\n" not in list(seen)
        print(step, file=seen)
    if is_new:
        os.kill(os.getpid(), signal.SIGKILL)
    print("ran:", step, flush=True)

for kills in range(200):
    if (child := os.fork()) == 0:
        sys.addaudithook(audit)
        run("/opt/settings.toml", only="disks")
        os._exit(0)
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
        print("kills:", kills)
        sys.exit(code)
sys.exit("it never ended")
"""


KILLS = """
section steps; python3 /opt/kill.py
echo kept >/srv/file
section finished; ebc-apply --phase disks /opt/settings.toml 2>/dev/null; cat /srv/file
section stack; lsblk -rsno TYPE $(findmnt -no SOURCE /srv); swapon --noheadings --show=NAME
"""


def assert_no_wipe_was_repeated(boot):
    lines = boot.section("steps").splitlines()
    for tool, times in {"wipefs": 2, "sfdisk": 1, "mdadm --create": 1, "mkfs.ext4": 1}.items():
        assert sum(line.startswith(f"ran: {tool}") for line in lines) == times, tool
    assert int(lines[-1].removeprefix("kills: ")) >= 20
    assert boot.section("finished") == "kept"
    assert sorted(boot.section("stack").split()) == sorted(
        ["crypt", "raid1", "part", "disk", "disk", "/srv/swap"]
    )


TABLES = r"""
section tables
apply() { printf '[settings.provision]\n%b' "$1" | ebc-apply --phase disks - 2>/dev/null; }
table() { section $1; partx --raw --noheadings --output NR,SIZE,NAME $2; }
A=/dev/disk/by-id/virtio-gpt B=/dev/disk/by-id/virtio-mbr
printf 'size=8M, name=grows\nstart=30M, size=8M, name=goes\nstart=40M, size=8M, name=stays\n' |
    sfdisk --quiet --label gpt $A
udevadm settle; mkfs.ext4 -q -d /etc/apt $A-part3; mount $A-part3 /mnt
modprobe loop; truncate --size=32M /var/4k.img; losetup -P --sector-size 4096 /dev/loop7 /var/4k.img
SETTINGS='
disks."'$A'".partitions.grows = { size = "16M", resize = true }
disks."'$A'".partitions.goes = { should-exist = false, wipe-partition-entry = true }
disks."'$A'".partitions."new, size=1M" = { size = "4M" }
disks."'$B'" = { table = "mbr", partitions = { 1.size = "25%", 2.mbr-type = "82" } }
disks."/dev/loop7".partitions = { small.size = "8M", rest = {} }
filesystems."/dev/loop7-part2".format = "ext4"
'
apply "$SETTINGS"
table gpt $A; table mbr $B; table 4k /dev/loop7
section again; apply "$SETTINGS"
umount /mnt; e2fsck -fn $A-part3 >/dev/null 2>&1

for kind in xfs btrfs; do
    disk=/dev/disk/by-id/virtio-$kind
    echo size=310M | sfdisk --quiet --label gpt $disk; udevadm settle
    mkfs.$kind -q $disk-part1 >/dev/null; mkdir /$kind; mount $disk-part1 /$kind
    section $kind
    unshare --mount sh -ec "
        cp -a /bin /sbin /lib /lib64 /$kind; mkdir /$kind/tmp
        for name in usr etc dev proc sys run; do
            mkdir /$kind/\$name; mount --rbind /\$name /$kind/\$name
        done
        echo settings.provision.grow-root = true | chroot /$kind ebc-apply --phase disks -"
    df --output=size -BM /$kind | tail -1
done
"""


def assert_the_tables_changed_and_other_roots_grew(boot):
    expected = {
        "gpt": ["1 16M grows", "2 4M new,\\x20size=1M", "3 8M stays"],
        "mbr": ["1 16M", "2 49M"],
        "4k": ["1 8M small", "2 22M rest"],
        "again": [],
    }
    assert {
        name: [line.strip() for line in boot.section(name).splitlines()] for name in expected
    } == expected
    for kind in ("xfs", "btrfs"):
        assert int(boot.section(kind).split()[-1].removesuffix("M")) > 600


def test_runs_by_hand_on_a_machine_where_the_boot_is_switched_off(new_guest):
    files = {"/opt/settings.toml": EVERYTHING, "/opt/kill.py": KILL_AT_EACH_STEP}
    sizes = {"a": 64, "b": 64, "gpt": 64, "mbr": 66, "xfs": 700, "btrfs": 700}
    guest = new_guest("qemu", "apply", files=files, disks=sizes)
    for name in "ab":
        run("mkfs.ext4", "-q", "-L", "old", guest.disks[name])
    off = f"""
    section off; started; ls {MARKER} 2>/dev/null || true; systemctl --failed --no-legend
    """
    boot = guest.boot(
        off + KILLS + TABLES,
        fw_cfg={FW_CFG: 'settings.motd = "hi"'},
        kernel_args="early-boot-config=off",
        timeout=TIMEOUT,
    )
    assert boot.section("off") == ""
    assert_no_wipe_was_repeated(boot)
    assert_the_tables_changed_and_other_roots_grew(boot)
