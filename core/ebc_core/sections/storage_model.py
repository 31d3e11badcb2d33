"""Disks, arrays, encrypted volumes, file systems, mounts and swap: Ignition's model, by name."""

import re
from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta

from ebc_core.schema.base import AbsolutePath, Closed, Line, matching
from ebc_core.sections.fetch import Resource

MIB = 1 << 20
_BYTES = r"[0-9]{1,18}(?:\.[0-9]{1,6})? ?[KMGTkmgt](?:i?[Bb])?|0"
_AREA = r"|[0-9]{1,18}s|(?:100|[0-9]{1,2}(?:\.[0-9]{1,3})?)%"
_GUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"

Size = Annotated[str, matching(_BYTES, 'a size with its unit, such as "512M" or "10G"')]
Extent = Annotated[
    str, matching(_BYTES + _AREA, 'a size such as "10G", sectors as in "2048s", "25%", or "0"')
]
Guid = Annotated[str, matching(_GUID, "a GUID: 32 hex digits in five groups")]
VolumeName = Annotated[
    str, matching(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", "a name of letters, digits, ., _ and -")
]
Source = Annotated[
    str, matching(r"[^\x00-\x1f#-][^\x00-\x1f]{0,4000}", "a device, a tag or a remote folder")
]
MountOption = Annotated[str, matching(r"[^\x00-\x1f]+", "a mount option, on one line")]
Format = Literal["ext4", "xfs", "btrfs", "vfat", "swap", "ext3", "ext2", "none"]
RAID_LEVELS = {"linear": 1, "raid0": 1, "raid1": 1, "raid4": 2, "raid5": 2, "raid6": 4, "raid10": 2}
_LONGEST_LABEL = {"xfs": 12, "btrfs": 255, "vfat": 11, "swap": 15, "none": 0}  # ext: 16


def to_bytes(size: str, whole: int = 0, sector: int = 512) -> int:
    """Return a size in bytes. Units are powers of 1024. A percentage is of `whole`."""
    number, unit = re.findall(r"([0-9.]+) ?(.?)", size)[0]
    if unit == "%":
        return int(Decimal(number) * whole / 100)
    return int(Decimal(number) * (sector if unit == "s" else 1024 ** " KMGT".find(unit.upper())))


class Partition(Closed, frozen=True):
    """One partition. Its name is its label or, if that is a number, its number."""

    number: Annotated[int, Meta(ge=1, description="a number from 1 up")] | None = None
    """Its place in the table. Without one it is found by its label, or takes the next number."""
    label: Line | None = None
    """The GPT label, if that is not the entry's name. With "" it gets none."""
    size: Extent | None = None
    """Its size, such as "10G", "25%" or "2048s". Without one, a new partition takes the largest
    free area."""
    start: Extent | None = None
    """Where it begins, in the same units. The default is the start of the largest free area."""
    type_guid: Guid | None = None
    """The GPT type. The default is Linux data."""
    mbr_type: Annotated[str, matching("[0-9A-Fa-f]{1,2}", 'hex, such as "82"')] | None = None
    """The type in an MBR table. The default is 83, Linux data."""
    guid: Guid | None = None
    """The partition's own GUID. The default is a random one."""
    resize: bool = False
    """Grow the partition if only its size differs, and then its volume and file system."""
    wipe_partition_entry: bool = False
    """Delete a partition that differs, and make it again. This happens once."""
    should_exist: bool = True
    """With false, the partition must be absent; wipe-partition-entry then deletes it."""


class Disk(Closed, frozen=True):
    """A partition table. Partitions that are not named are left alone."""

    table: Literal["gpt", "mbr"] = "gpt"
    """The kind of table."""
    partitions: dict[Line, Partition] = {}
    """The partitions, by label or number. Others are left alone, and none is ever shrunk."""
    wipe_table: bool | Literal["if-different"] = False
    """Erase the table first, once. "if-different" spares one that matches, and otherwise also
    erases what the new partitions hold."""
    optional: bool = False
    """If the machine lacks this disk, warn and go on."""

    def named_partitions(self) -> dict[str, tuple[int | None, str, Partition]]:
        """Return the partitions by name, each with the number and the label that it has or that its
        name implies.
        """
        found: dict[str, tuple[int | None, str, Partition]] = {}
        for place, (name, partition) in enumerate(self.partitions.items(), 1):
            in_name = int(name) if re.fullmatch("[0-9]{1,9}", name) else None
            number = partition.number or in_name
            if self.table == "mbr":  # It has no labels by which to find a partition.
                found[name] = (number or place, "", partition)
            else:
                implied = name if in_name is None else ""
                label = implied if partition.label is None else partition.label
                found[name] = (number, label, partition)
        return found


class Raid(Closed, frozen=True, kw_only=True):
    """A software RAID array, at /dev/md/NAME."""

    level: Literal["linear", "raid0", "raid1", "raid4", "raid5", "raid6", "raid10"]
    """The RAID level."""
    devices: list[AbsolutePath]
    """Its members, spares included."""
    spares: Annotated[int, Meta(ge=0, description="0 or more")] = 0
    """How many of the devices are spares."""
    options: list[Line] = []
    """More arguments for `mdadm --create`."""
    wipe_devices: bool = False
    """Erase what the members hold first, once."""

    def __post_init__(self) -> None:
        if self.spares and self.level in ("linear", "raid0"):
            raise ValueError(f"{self.level} cannot use spares")
        if len(self.devices) - self.spares < (fewest := RAID_LEVELS[self.level]):
            raise ValueError(f"{self.level} needs {fewest} or more devices, besides the spares")


class Luks(Closed, frozen=True, kw_only=True):
    """A LUKS2 volume, opened as /dev/mapper/NAME."""

    device: AbsolutePath
    """The device to encrypt."""
    key_file: AbsolutePath | Resource | None = None
    """The key, as a path on the node or a source. The default is a random key."""
    tpm2: bool = False
    """Unlock with the TPM, and store no key in /etc/luks."""
    tpm2_pcrs: list[Annotated[int, Meta(ge=0, le=23, description="a PCR from 0 to 23")]] = []
    """The PCRs that must be unchanged for the TPM to unlock it."""
    label: Line | None = None
    """The volume's label."""
    uuid: Guid | None = None
    """The volume's UUID. The default is a random one."""
    discard: bool = False
    """Pass discards on to the device, which shows which blocks are in use."""
    options: list[Line] = []
    """More arguments for `cryptsetup luksFormat`."""
    open_options: list[Line] = []
    """More arguments for `cryptsetup open`. They are stored in the volume."""
    wipe_volume: bool = False
    """Erase what the device holds first, once."""

    def __post_init__(self) -> None:
        if len((self.label or "").encode()) > 47:
            raise ValueError("the label must be at most 47 bytes long")
        if self.tpm2_pcrs and not self.tpm2:
            raise ValueError("tpm2-pcrs needs tpm2 = true")


class Filesystem(Closed, frozen=True, kw_only=True):
    """A file system or swap area. One that matches is kept, with its files."""

    format: Format
    """The type to make. With "none", the device must be blank."""
    mount: AbsolutePath | bool | None = None
    """Where it is mounted, now and at every boot. Swap is turned on unless this is false."""
    mount_options: list[MountOption] = []
    """Options for mount or swapon."""
    label: Line | None = None
    """The file system's label."""
    uuid: Line | None = None
    """Its UUID, or for vfat its id, as in A1B2-C3D4. The default is a random one."""
    options: list[Line] = []
    """More arguments for mkfs."""
    partition: Literal["auto", "any"] | None = None
    """On a partitioned disk, use the first partition that matches, or else the first blank one.
    With "any" the label need not match."""
    wipe_filesystem: bool = False
    """Erase what the device holds first, once, even if it matches."""
    replaces: Line | None = None
    """A format, such as ntfs, that is erased if it is found, once."""
    optional: bool = False
    """If the machine lacks this device, warn and go on."""
    scratch: bool = False
    """The platform may hand this disk back blank, and a later boot then makes it again."""

    def __post_init__(self) -> None:
        longest = _LONGEST_LABEL.get(self.format, 16)
        if len((self.label or "").encode()) > longest:
            raise ValueError(f"a label of {self.format} must be at most {longest} bytes long")
        is_vfat = self.format == "vfat"
        pattern = "[0-9A-Fa-f]{4}-?[0-9A-Fa-f]{4}" if is_vfat else _GUID
        if self.uuid and not re.fullmatch(pattern, self.uuid):
            raise ValueError(f"the uuid must be {'8' if is_vfat else 'a UUID of 32'} hex digits")
        if any(re.match(r"-U|--uuid|(.*,|-m)?uuid=", option) for option in self.options):
            raise ValueError("give the UUID as uuid, and not in options")
        if isinstance(self.mount, str) and self.format in ("swap", "none"):
            raise ValueError(f"the format {self.format} cannot have a mount point; remove mount")
        if self.mount is True and self.format != "swap":
            raise ValueError('mount must be a path, such as "/srv"')


class Mount(Closed, frozen=True, kw_only=True):
    """A line of /etc/fstab, for something that needs no formatting."""

    device: Source
    """A device, a tag such as LABEL=data, or what the format takes, such as HOST:/export."""
    format: Annotated[str, matching(r"[\w.,+-]+", "a type of file system")] = "auto"
    """The type of file system, such as nfs, tmpfs or virtiofs."""
    options: list[MountOption] = []
    """Options for mount. With noauto it is only written to /etc/fstab."""
    optional: bool = False
    """If it cannot be mounted, warn and go on. No file is written under it then."""


class Swap(Closed, frozen=True):
    """A swap file, or a device that holds swap already."""

    size: Size | None = None
    """The size of the file to make, such as "2G"."""
    size_of_memory: bool = False
    """Make the file as large as the memory, but no larger than `size` (8G if that is not given)
    or a quarter of the free space."""
    options: list[MountOption] = []
    """Options for swapon."""
    optional: bool = False
    """If it cannot be turned on, warn and go on."""

    def __post_init__(self) -> None:
        if self.size is not None and to_bytes(self.size) < MIB:
            raise ValueError("the size must be 1M or more")


def is_device(source: str) -> bool:
    """Tell whether the first field of an fstab line names a block device."""
    return source.startswith(("/dev/", "LABEL=", "UUID=", "PARTLABEL=", "PARTUUID="))


def is_mounted_at_boot(options: list[str]) -> bool:
    return "noauto" not in ",".join(options).split(",")
