"""Disks that grow or come back empty, as image files that the real tools write and read."""

import subprocess
import tomllib
import uuid

import pytest

from ebc_apply.disks import duties, filling, growth, ntfs, planner, probing, scratch, tab_files
from ebc_apply.disks.draft import Draft
from ebc_apply.disks.model import Device, Machine, Memory, partition_path
from ebc_apply.disks.steps import Note, Run
from ebc_core import state
from ebc_core.runtime import mounts
from ebc_core.runtime.block_devices import Content
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from ebc_core.state import expected_mounts
from support.node import REPOSITORY

MIB = 1 << 20
DATA = Content("ext4", "", "11111111-0000-4000-8000-000000000000")
RESOURCE = "/dev/disk/azure/resource"


def run(*command, stdin=""):
    words = list(map(str, command))
    return subprocess.run(words, input=stdin, text=True, check=True, capture_output=True).stdout


def image(path, size):
    with open(path, "ab") as file:
        file.truncate(size * MIB)
    return str(path)


def devices_of(path, content=DATA, **fields):
    disk = probing.read(path, growth.size_of(path))
    parts = [
        Device(partition_path(path, x.number), x.size, content, (), path, x, x.guid, **fields)
        for x in disk.slots
    ]
    return [disk, *parts]


def machine(devices, links={}, **fields):  # noqa: B006
    return Machine(
        {device.path: device for device in devices},
        lambda name: links.get(name, name),
        lambda *_: Content("ntfs"),
        *(lambda *_: True, lambda *_: False, lambda _: None, {}, frozenset(), {}, False),
        **fields,
    )


def settings(text):
    return parse({"provision": tomllib.loads(text)}).provision


def plan(provision, found, memory):
    made = planner.plan(provision, found, memory, lambda: str(uuid.uuid4()))
    notes = [x for step in made.making for x in step.commands if isinstance(x, Note)]
    for note in (*made.pins.items(), *notes):
        memory.note(*note)
    return made


def actions(steps):
    return " ".join(step.action + "!" * step.destroys for step in steps if step.action)


GROWTH = [
    ("gpt", ",", "1 = {}", [298]),
    ("gpt", ",", '1.size = "100%"', [298]),
    ("gpt", ",", '1 = { size = "100%", resize = true }', [298]),
    ("gpt", ",49M\n,", '1.size = "50%", 2 = {}', [49, 249]),
    ("gpt", ",98M", '1.size = "98M"', [98]),
    ("gpt", ",40M", "1 = {}", [40]),  # Its owner had left the rest free.
    ("mbr", ",", "1 = {}", [299]),
    ("mbr", ",49M\n,50M", '1.size = "50%", 2.size = "50%"', [49, 250]),
    ("mbr", ",49M", '1.size = "50%"', [49]),
    ("mbr", ",49M\n,", "1 = {}", [49, 50]),
]


@pytest.mark.parametrize("table, layout, partitions, expected", GROWTH)
def test_only_a_partition_that_was_to_fill_its_disk_grows(
    tmp_path, table, layout, partitions, expected
):
    path = image(tmp_path / "disk", 100)
    label = table.replace("mbr", "dos")
    run("sfdisk", "--no-reread", "--no-tell-kernel", path, stdin=f"label: {label}\n{layout}\n")
    given = settings(f'disks."/dev/sdb" = {{ table = "{table}", partitions = {{ {partitions} }} }}')

    def steps():
        return planner.plan_growth(given, machine(devices_of(path), {"/dev/sdb": path}), Memory())

    assert not actions(steps()[0])
    image(path, 300)
    for command in (x for step in steps()[0] for x in step.commands if isinstance(x, Run)):
        run(*command.arguments, stdin=command.stdin)
    assert [each.size // MIB for each in devices_of(path)[1:]] == expected
    again, volumes = steps()
    assert not actions(again)
    if expected[-1] > 200:  # After a kill at this point, the file system is still to grow.
        assert [each.size // MIB for each in volumes.plain] == expected[-1:]


def test_a_file_system_grows_with_its_disk_and_is_then_no_drift(tmp_path, monkeypatch):
    path = image(tmp_path / "disk", 8)
    run("mkfs.ext4", "-q", path)
    monkeypatch.setattr(
        mounts, "table", lambda: [mounts.Mount(str(tmp_path), "ext4", "", "/dev/x")]
    )
    monkeypatch.setattr(mounts.Mount, "device", lambda _: path)

    def grow(dry_run):
        given = settings('filesystems."/dev/sdb".format = "ext4"')
        found = machine(devices_of(path), {"/dev/sdb": path})
        return filling.grow(planner.plan_growth(given, found, Memory())[1], dry_run)

    assert not grow(dry_run=True)
    image(path, 40)
    assert grow(dry_run=True) and growth.filesystem_size("ext4", path, "") == 8 * MIB
    grow(dry_run=False)
    assert "already 40960 (1k) blocks" in run("sh", "-c", f"resize2fs {path} 2>&1")
    assert not grow(dry_run=True)


@pytest.mark.slow
@pytest.mark.parametrize("cluster", [512, 4096, 65536])
def test_an_ntfs_is_empty_only_without_a_file_of_the_users(tmp_path, cluster):
    path, small = image(tmp_path / "disk", 40), image(tmp_path / "file", 0)
    assert not ntfs.is_empty(path)
    run("mkntfs", "--fast", "--force", "--cluster-size", cluster, path)
    run("ntfscp", path, small, "DATALOSS_WARNING_README.txt")
    assert ntfs.is_empty(path)
    found = [Device(path, 40 * MIB, Content("ntfs", "Temporary Storage"))]
    assert probing.with_scratch({path: found[0]}, set())[path].is_fresh
    assert not probing.with_scratch({path: Device(path, 1, Content("ntfs"))}, set())[path].is_fresh
    run("ntfscp", path, small, "thesis.docx")
    assert not probing.with_scratch({path: found[0]}, {path})[path].is_fresh


AZURE = f"""
disks."{RESOURCE}" = {{ wipe-table = "if-different", partitions = {{ 1.size = "50%", 2 = {{}} }} }}
filesystems."{RESOURCE}-part1" = {{ format = "ext4", wipe-filesystem = true, label = "tmp" }}
filesystems."{RESOURCE}-part2" = {{ format = "swap" }}
filesystems."/dev/sdc" = {{ format = "ext4", wipe-filesystem = true, mount = "/srv" }}
mounts."/mnt".device = "LABEL=tmp"
swap."/mnt/more".size = "1M"
"""


@pytest.mark.parametrize(
    "content, is_fresh, expected",
    [
        (Content(), False, "partition format format"),
        (Content("ntfs"), True, "wipe! partition! format format"),
        (Content("ntfs"), False, None),
        (DATA, False, None),
    ],
)
def test_a_scratch_disk_is_made_again_only_if_it_is_empty(content, is_fresh, expected):
    def now(content, is_fresh):
        disk = Device("/dev/sdb", 900 * MIB, content, is_scratch=True, is_fresh=is_fresh)
        found = machine([disk, Device("/dev/sdc", 900 * MIB, DATA)], {RESOURCE: disk.path})
        return found if is_fresh else found._replace(content_at=lambda *_: Content())

    before = Memory()
    first = plan(settings(AZURE), now(Content("ntfs"), True), before)
    waits = {line.subject[:4]: "device-timeout" in line.text for line in first.fstab}
    assert (waits["/mnt"], waits["/srv"]) == (True, False)
    found = now(content, is_fresh)
    for memory in (Memory(), before):  # Another tool, or an earlier release, has left no record.
        part = scratch.part_of(settings(AZURE), Draft(found, memory, str, False))
        assert "/dev/sdc" not in part.filesystems and list(part.swap) == ["/mnt/more"]
        if expected is None:
            with pytest.raises(Failure, match="nothing was changed"):
                plan(part, found, memory)
        else:
            again = plan(part, found, memory)
            assert actions(again.making) == expected
    if expected:
        fstab = tab_files.with_lines(tab_files.FSTAB, "", first.fstab)
        after = tab_files.with_lines(tab_files.FSTAB, fstab, again.fstab)
        assert after != fstab and after.count("\n") == fstab.count("\n")


def test_a_new_instance_wipes_no_data_disk_again():
    def wipe(name):
        return settings(f'filesystems."{name}" = {{ format = "ext4", wipe-filesystem = true }}')

    def disk(content, serial, **fields):
        links = {"/dev/disk/by-id/a": "/dev/sdb", "/dev/disk/by-id/b": "/dev/sdb"}
        return machine([Device("/dev/sdb", 900 * MIB, content, serial=serial)], links, **fields)

    memory = Memory()
    first = plan(wipe("/dev/sdb"), disk(Content("xfs"), "one"), memory)
    ours = Content("ext4", "", first.pins["filesystem /dev/sdb"].new)
    assert actions(first.making) == "wipe! format"
    for name, content, serial in [
        ("/dev/disk/by-id/a", ours, "clone"),
        ("/dev/sdb", DATA, "restored"),
        ("/dev/disk/by-id/b", DATA, "clone of that"),
    ]:
        assert not actions(plan(wipe(name), disk(content, serial), memory).making)
    taken_over = disk(DATA, "one", was_set_up_by_cloud_init=True)
    assert not actions(plan(wipe("/dev/sdb"), taken_over, Memory()).making)


def test_a_later_boot_sees_a_larger_disk_and_not_another_name(node, monkeypatch):
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(node.root))
    node.write("/sys/block/sda/size", "100\n"), node.write("/sys/block/sdb/size", "200\n")
    assert not duties.is_as_noted()
    duties.note(is_in_order=True)
    sample = REPOSITORY / "tests/stored/0.3.0/disks/disks-seen.json"
    assert duties.is_as_noted() and node.write(state.DISKS_SEEN, sample.read_text())
    node.write("/sys/block/sda/size", "200\n"), node.write("/sys/block/sdb/size", "100\n")
    node.write("/sys/block/loop0/size", "7\n")
    assert duties.is_as_noted()
    node.write("/sys/block/sda/size", "300\n")
    assert not duties.is_as_noted()


def test_an_optional_mount_is_expected_once_it_has_had_its_device(node, monkeypatch):
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(node.root))
    lines = [
        tab_files.fstab_line("UUID=1", "/my data", "ext4", [], True).text,
        tab_files.fstab_line("/dev/sdx", "/never", "auto", [], False).text,
        tab_files.fstab_line("UUID=2", "/asked", "ext4", ["noauto"], True).text,
        tab_files.fstab_line("nas:/", "/share", "nfs", [], True).text,
        "/dev/sdb1\t/old\tauto\tdefaults,nofail,comment=cloudconfig\t0\t2",
    ]
    node.write("/etc/fstab", "\n".join(lines))
    given = {point: {"optional": True} for point in ("/my data/", "/never", "/old")}
    given |= {"/asked": {}, "/share": {}, "/not-yet": {}}
    assert expected_mounts.of({"provision": {"mounts": given}}) == ["/my data", "/old", "/share"]
