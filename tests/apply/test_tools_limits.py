"""Where the account and disk tools, and systemd, are stricter than they look."""

import json

import pytest

from apply.test_disk_plans import MIB, partitioned, plan, whole
from ebc_apply.accounts.databases import Defaults
from ebc_apply.disks.steps import Run
from ebc_core.runtime import tools
from ebc_core.runtime.block_devices import Content
from ebc_core.runtime.errors import Failure

MD5 = "$1$saltsalt$qjXMvbEw8oaL.CzflDtaK/"
NAS = 'mounts."/nas" = { device = "nas:/", format = "%s" }\n'
MOUNTS = {
    "lustre": NAS % "lustre",
    "fuse": NAS % "fuse.glusterfs",
    "inside": NAS % "nfs" + 'mounts."/nas/own" = { device = "tmpfs", format = "tmpfs" }',
    "bind": NAS % "nfs"
    + 'mounts."/srv" = { device = "/nas/srv", format = "none", options = ["bind"] }',
    "after": 'mounts."/srv" = { device = "tmpfs", format = "tmpfs", '
    'options = ["x-systemd.requires=late.service"] }',
}


def commands(made, tool):
    runs = (each for step in made.making for each in step.commands if isinstance(each, Run))
    return [each for each in runs if each.arguments[0] == tool]


@pytest.mark.parametrize("name", MOUNTS)
def test_a_mount_that_comes_late_is_not_put_before_the_local_ones(name):
    lines = plan(MOUNTS[name], []).fstab
    assert lines and not any("local-fs.target" in line.text for line in lines)


def test_a_mount_beside_a_network_mount_is_still_waited_for():
    settings = NAS % "nfs" + 'mounts."/nas2" = { device = "tmpfs", format = "tmpfs" }'
    assert "before=local-fs.target" in dict(plan(settings, []).fstab)["/nas2"]


@pytest.mark.parametrize(("start", "sector"), [("64s", 64), ("4M", 8192)])
def test_sfdisk_takes_the_script_for_any_start(tmp_path, start, sector):
    settings = f'disks."/dev/sdb".partitions.a = {{ start = "{start}", size = "8M" }}'
    (write,) = commands(plan(settings, whole()), "sfdisk")
    with open(image := str(tmp_path / "sdb"), "wb") as file:
        file.truncate(1024 * MIB)
    tools.run(*write.arguments[:-1], image, stdin=write.stdin)
    table = json.loads(tools.run("sfdisk", "--json", image))["partitiontable"]
    assert [each["start"] for each in table["partitions"]] == [sector]


def test_a_partition_inside_the_gpt_is_refused_before_anything_is_written():
    with pytest.raises(Failure, match="must start at byte 17408"):
        plan('disks."/dev/sdb".partitions.a = { start = "33s", size = "8M" }', whole())


def test_a_table_inside_a_partition_is_wiped_too():
    disk, part = partitioned()
    settings = 'filesystems."/dev/sdb1" = { format = "none", wipe-filesystem = true }'
    made = plan(settings, [disk, part._replace(content=Content(table="dos"))])
    assert ["--force" in each.arguments for each in commands(made, "wipefs")] == [True]


def test_login_defs_as_libeconf_and_strtol_read_it(node):
    node.write("/usr/etc/login.defs", "UID_MIN 500\nUID_MAX 0x1000\nUMASK 027\n")
    node.write("/etc/login.defs.d/70-site.defs", "UID_MIN 2000\n")
    assert Defaults().id_range("UID", system=False) == range(2000, 4097)
    assert Defaults().number("UMASK", 0) == 0o27


@pytest.mark.slow
@pytest.mark.as_root
def test_the_real_tools_store_a_locked_hash_and_take_an_empty_list_of_groups(node, apply):
    node.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    node.write("/etc/group", "root:x:0:\nadm:x:4:\n")
    node.write("/etc/shadow", "root:*:1::::::\n")
    node.write("/etc/default/useradd", "GROUPS=adm\n")
    node.write("/etc/ssh/sshd_config", "UsePAM no\n")
    apply(f'users.ann = {{ password-hash = "{MD5}", lock-password = true, groups = [] }}')
    assert f"ann:*{MD5}:" in (node / "/etc/shadow").read_text()
    assert "adm:x:4:\n" in (node / "/etc/group").read_text()
