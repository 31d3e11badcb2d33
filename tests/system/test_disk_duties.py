"""Later boots with disks that are plain files, in a made-up /sys. A tmpfs stands for each mount."""

import pytest

from support.node import BIN

MIB = 1 << 20
BOOT = "early-boot-config --variant metal boot"
MOUNT = '#!/bin/sh\nshift 3; exec /usr/bin/mount -t tmpfs "$@"\n'
# As at a later boot. Each action is printed, and then whether the planner was loaded.
DUTIES = f"""{BIN}/python -c 'import sys; from ebc_apply.disks import duties
print(*(each.action for each in duties.perform()), "ebc_core.schema" in sys.modules)'"""


def attach(machine, name, size, model="Disk"):
    with open(machine / f"/dev/{name}", "ab") as file:
        file.truncate(size * MIB)
    for folder in (f"/sys/block/{name}", f"/sys/class/block/{name}"):
        machine.write(f"{folder}/size", str(size * MIB // 512))
        machine.write(f"{folder}/device/model", model)
        (machine / f"{folder}/holders").mkdir(exist_ok=True)


@pytest.fixture(autouse=True)
def disks(machine):
    machine.write("/stand-ins/mount", MOUNT, 0o755)
    attach(machine, "sdb", 20, "Amazon EC2 NVMe Instance Storage")
    attach(machine, "sdc", 20)
    machine.provision("""[settings.provision.filesystems]
"/dev/sdb" = { format = "ext4", mount = "/run/scratch", wipe-filesystem = true }
"/dev/sdc" = { format = "ext4", mount = "/run/data", wipe-filesystem = true }""")
    assert machine.sh(f"{BOOT} && {DUTIES}").endswith("\nFalse\n")


def test_only_the_scratch_disk_is_made_again(machine):
    before = (machine / "/etc/fstab").read_text().splitlines()[-2:]
    assert ["device-timeout" in line for line in before] == [True, False]
    for name in ("sdb", "sdc"):
        machine.write(f"/dev/{name}", bytes(20 * MIB))
    printed = machine.sh(f"{DUTIES}; {DUTIES}; early-boot-config status", code=1)
    assert "format replace mount True\nFalse\n" in printed
    assert "The mount /run/data is missing" in printed and "/run/scratch is missing" not in printed
    after = (machine / "/etc/fstab").read_text().splitlines()[-2:]
    assert after[0] != before[0] and after[1] == before[1]
    assert not any((machine / "/dev/sdc").read_bytes())


def test_a_scratch_disk_with_data_stays_without_any_record(machine):
    machine.sh("mkswap /dev/sdb; rm /var/lib/early-boot-config/disks*.json")
    assert "the scratch disk is not made again" in machine.sh(DUTIES)
    assert "swap" in machine.sh("blkid --probe /dev/sdb")


def test_nothing_is_written_in_the_place_of_a_missing_mount(machine):
    assert "Operation not permitted" in machine.sh("touch /run/data/file", code=1)
    machine.sh("/usr/bin/mount -t tmpfs none /run/data && touch /run/data/file")


@pytest.mark.parametrize("is_installed_live", [True, False])
def test_a_disk_of_cloud_inits_keeps_its_data_after_a_purge(machine, is_installed_live):
    machine.sh("rm -r /var/lib/early-boot-config* /var/lib/bottlerocket/*.ran")
    machine.write("/etc/fstab", "")
    machine.write("/var/lib/cloud/instances/i-7/sem/config_disk_setup", "")
    machine.write("/var/lib/cloud/data/instance-id", "i-7")
    machine.write("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: i-7")
    machine.write("/var/lib/cloud/seed/nocloud/user-data", "")
    follow = "settings.provision.follow-instance = true"
    machine.write("/etc/early-boot-config/user-data.d/follow.toml", follow)
    before, ebc = machine.sh("blkid --probe /dev/sdc"), "early-boot-config --variant nocloud"
    install = "mkdir -p /run/systemd/system; ebc-apply --installed; rmdir /run/systemd/system"
    machine.write("/run/systemd/container", "")  # No disc is looked for in a container.
    machine.sh(install if is_installed_live else f"{ebc} boot")
    machine.sh(f"rm -r /var/lib/cloud/instances; {ebc} rerun")
    assert machine.sh("blkid --probe /dev/sdc") == before
