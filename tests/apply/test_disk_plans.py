"""The plan for a machine that is described here. Real devices are in system/test_disks.py."""

import shutil
import tomllib
import uuid

import pytest

from ebc_apply.disks import planner, tab_files
from ebc_apply.disks.draft import Missing
from ebc_apply.disks.model import Device, Key, Machine, Memory, Slot
from ebc_apply.disks.steps import Note, Run
from ebc_core import state
from ebc_core.runtime.block_devices import Content
from ebc_core.runtime.errors import Failure
from ebc_core.schema.parsing import parse
from support.node import REPOSITORY, USER_DATA

MIB = 1 << 20
LINUX = "0fc63daf-8483-4772-8e79-3d69d8477de4"
PHOTOS = Content("ext4", "photos", "11111111-0000-4000-8000-000000000000")
VOLUME = Content("crypto_LUKS", "", "22222222-0000-4000-8000-000000000000")
WIPE = 'filesystems."/dev/sdb" = { format = "xfs", wipe-filesystem = true }'


def whole(content=Content(), path="/dev/sdb", **fields):  # noqa: B008
    return [Device(path, 1024 * MIB, content, **fields)]


def partitioned(**fields):
    slot = Slot(1, MIB, 100 * MIB, LINUX, "33333333-0000-4000-8000-000000000000", "data")
    disk = whole(Content(table="gpt", table_id="table"), slots=(slot,))
    return [
        *disk,
        Device("/dev/sdb1", slot.size, PHOTOS, (), "/dev/sdb", slot, slot.guid, **fields),
    ]


def plan(settings, devices, memory=None, key_opens=True):
    provision = parse({"provision": tomllib.loads(settings)}).provision
    machine = Machine(
        {device.path: device for device in devices},
        real_path=str,
        content_at=lambda *_: Content(),
        key_opens=lambda *_: key_opens,
        is_half_made=lambda *_: False,
        file_format=lambda path: {"/notes": ""}.get(path),
        mounted={},
        swaps=frozenset(),
        keys={"v": Key("/key", "given")},
        has_tpm=False,
    )
    return planner.plan(provision, machine, memory or Memory(), lambda: str(uuid.uuid4()))


def actions(made):
    """A destructive step ends in !."""
    return " ".join(s.action + "!" * s.destroys for s in made.making + made.mounting if s.action)


def remembered(made, up_to="done"):
    """The record after a run that was stopped at its first note of this stage."""
    memory = Memory()
    for key, entry in made.pins.items():
        memory.note(key, entry)
    notes = [each for step in made.making for each in step.commands if isinstance(each, Note)]
    for note in notes if up_to != "planned" else ():
        memory.note(*note)
        if note.entry.stage == up_to:
            break
    return memory


def filesystem(fields):
    return f'filesystems."/dev/sdb" = {{ {fields} }}'


def partition(fields, name="data"):
    return f'disks."/dev/sdb".partitions.{name} = {{ {fields} }}'


LUKS = 'luks.v.device = "/dev/sdb"'
RAID = 'raid.r = { level = "raid1", devices = ["/dev/sdb", "/dev/sdc"] }'
BY_LABEL = '\nfilesystems."/dev/disk/by-partlabel/data".format = "xfs"'
BLANK = whole(path="/dev/sdc")
PLANS = [
    (filesystem('format = "xfs", mount = "/srv"'), whole(), "format mount"),
    (filesystem('format = "ext4", mount = "/srv"'), whole(PHOTOS), "mount"),
    (filesystem('format = "ext4", label = "photos"'), whole(PHOTOS), ""),
    (filesystem('format = "ext4", wipe-filesystem = true'), whole(PHOTOS), "wipe! format"),
    (filesystem('format = "xfs", replaces = "ext4"'), whole(PHOTOS), "wipe! format"),
    (filesystem('format = "ext4", partition = "auto"'), partitioned(), ""),
    (filesystem('format = "swap"'), whole(), "format swap"),
    (filesystem('format = "xfs", optional = true'), [], ""),
    (partition('size = "100M"'), partitioned(), ""),
    (partition('size = "200M", resize = true'), partitioned(use="is mounted"), "grow"),
    (partition('size = "50M", wipe-partition-entry = true'), partitioned(), "delete! partition"),
    (partition("", name="more"), partitioned(use="holds the root"), "partition"),
    (partition("should-exist = false, wipe-partition-entry = true"), partitioned(), "delete!"),
    (partition("") + '\ndisks."/dev/sdb".wipe-table = true', partitioned(), "wipe! partition"),
    (partition("") + '\ndisks."/dev/sdb".wipe-table = "if-different"', partitioned(), ""),
    (partition("") + BY_LABEL, whole(), "partition format"),
    (RAID + '\nluks.v.device = "/dev/md/r"', whole() + BLANK, "create encrypt"),
    (LUKS, whole(VOLUME), "open"),
    ('swap."/swapfile".size = "1G"', [], "swap"),
]


@pytest.mark.parametrize("settings, devices, expected", PLANS)
def test_what_matches_is_kept_and_only_a_wipe_destroys(settings, devices, expected):
    assert actions(plan(settings, devices)) == expected


REFUSALS = [
    (filesystem('format = "xfs"'), whole(PHOTOS), 'holds ext4 labelled "photos", and not xfs'),
    (filesystem('format = "ext4", label = "b"'), whole(PHOTOS), "set wipe-filesystem"),
    (filesystem(f'format = "ext4", uuid = "{VOLUME.uuid}"'), whole(PHOTOS), "with the UUID"),
    (filesystem('format = "xfs", replaces = "ntfs"'), whole(PHOTOS), "set wipe-filesystem"),
    (filesystem('format = "xfs"'), partitioned(), "holds a GPT partition table"),
    (filesystem('format = "xfs"'), whole(use="is in use by /dev/dm-0"), "in use by /dev/dm-0"),
    (WIPE, whole(PHOTOS, use="is mounted at /a"), "it is mounted at /a"),
    (WIPE, partitioned(use="holds the root"), "its partition /dev/sdb1 holds the root"),
    (WIPE.replace("sdb", "sdb1"), partitioned(), "too small for xfs"),
    (partition('size = "50M"'), partitioned(), "with another size"),
    (partition('size = "50M", resize = true'), partitioned(), "none is ever shrunk"),
    (partition("should-exist = false"), partitioned(), "should not exist"),
    (partition('size = "2G"'), whole(), "has no room"),
    (partition(""), whole(PHOTOS), "set wipe-table"),
    (partition('size = "9M", wipe-partition-entry = true'), partitioned(use="is in use"), "in use"),
    (RAID, whole(PHOTOS) + BLANK, "set wipe-devices"),
    (LUKS, whole(PHOTOS), "set wipe-volume"),
    (LUKS + "\nluks.v.tpm2 = true", whole(), "a TPM, for the volume v"),
    ('mounts."/a".device = "LABEL=photos"', whole(PHOTOS) + whole(PHOTOS, "/dev/sdc"), "could be"),
    (WIPE + '\nluks.v.device = "/dev/disk/by-label/photos"', whole(PHOTOS), "set wipe-volume"),
    ('swap."/notes".size = "1G"', [], "holds no swap area"),
]


@pytest.mark.parametrize("settings, devices, message", REFUSALS)
def test_what_differs_or_is_in_use_is_refused(settings, devices, message):
    with pytest.raises(Failure, match=message):
        plan(settings, devices)


def test_a_volume_that_its_key_does_not_open_is_not_formatted():
    with pytest.raises(Failure, match="its key does not open"):
        plan(LUKS, whole(VOLUME), key_opens=False)


def test_a_missing_device_is_named():
    with pytest.raises(Missing, match="there is no device /dev/sdc"):
        plan(RAID, whole())


def made_by(first):
    return Content("xfs", "", first.pins["filesystem /dev/sdb"].new)


def test_a_wipe_happens_once_wherever_the_run_stops():
    first = plan(WIPE, whole(PHOTOS))
    for stage, content, expected in [
        ("planned", PHOTOS, "wipe! format"),
        ("planned", Content(), "format"),
        ("making", Content(), "format"),
        ("making", made_by(first), ""),
        ("done", made_by(first), ""),
    ]:
        assert actions(plan(WIPE, whole(content), remembered(first, stage))) == expected
    with pytest.raises(Failure, match="wiped once already"):
        plan(WIPE, whole(PHOTOS), remembered(first))
    with pytest.raises(Failure, match="no longer holds what it held"):
        plan(WIPE, whole(VOLUME), remembered(first, "planned"))


def test_another_name_for_a_wiped_device_does_not_wipe_it_again():
    first = plan(WIPE, whole(PHOTOS))
    renamed = WIPE.replace("/dev/sdb", f"/dev/disk/by-uuid/{made_by(first).uuid}")
    assert actions(plan(renamed, whole(made_by(first)), remembered(first))) == ""


def test_a_pending_wipe_follows_its_disk_when_the_kernel_swaps_two_names():
    memory = remembered(plan(WIPE, whole(PHOTOS) + whole(VOLUME, "/dev/sdc")), "planned")
    again = plan(WIPE, whole(VOLUME) + whole(PHOTOS, "/dev/sdc"), memory)
    runs = [each for step in again.making for each in step.commands if isinstance(each, Run)]
    assert [each.arguments[-1] for each in runs] == ["/dev/sdc", "/dev/sdc"]


def test_fstab_keeps_other_lines_and_takes_text_as_text():
    lines = plan(filesystem('format = "ext4", mount = "/my files"'), whole(PHOTOS)).fstab
    before = "/dev/sda1 / ext4 rw 0 1\n/dev/old /my\\040files xfs rw"
    after = tab_files.with_lines(tab_files.FSTAB, before, lines)
    root, comment, ours = after.splitlines()
    assert root == "/dev/sda1 / ext4 rw 0 1" and comment.startswith("# Replaced")
    assert ours.startswith(f"UUID={PHOTOS.uuid} /my\\040files ext4 nofail,")
    assert tab_files.with_lines(tab_files.FSTAB, after, lines) == after


def test_under_a_root_disks_are_listed_and_stay_due(node):
    for tool in ("blkid", "wipefs", "mkfs.xfs", "growpart"):
        node.tool(tool, f"touch {node / 'touched'}")
    node.write(USER_DATA, f"[settings.provision]\ngrow-root = true\n{WIPE}")
    node.ebc("--variant", "metal")
    listed = node.run("ebc-apply").stdout
    assert "format /dev/sdb as xfs (DESTRUCTIVE)" in listed and "grow the root" in listed
    assert (node / "/var/lib/early-boot-config/due/disks").exists()
    assert not (node / "touched").exists()


def test_without_disk_settings_the_phase_is_not_due(node):
    node.write(USER_DATA, 'settings.provision = { grow-root = false, files."/a" = {} }')
    node.ebc("--variant", "metal")
    assert not (node / "/var/lib/early-boot-config/due/disks").exists()


def test_a_stored_record_still_forbids_a_second_wipe_after_a_reset(node, monkeypatch):
    (record := node / state.DISKS).parent.mkdir(parents=True)
    shutil.copy(REPOSITORY / "tests/stored/0.2.0/disks/disks.json", record)
    node.ebc("reset")
    monkeypatch.setenv("EARLY_BOOT_CONFIG_ROOT", str(node.root))
    with pytest.raises(Failure, match="wiped once already"):
        plan(WIPE, whole(PHOTOS), state.read_struct(state.DISKS, Memory))
