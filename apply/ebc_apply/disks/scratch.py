"""The settings that are about scratch disks, which a platform may hand back empty at any boot."""

import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from ebc_apply.disks.draft import Draft
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision

# The links that udev makes for them. Many sizes of machine have none.
LINKS = (
    *("/dev/disk/azure/resource", "/dev/disk/cloud/azure_resource", "/dev/disk/azure/local/"),
    "/dev/disk/by-id/google-local-",
)
_VOLUMES = ("/dev/mapper/", "/dev/disk/by-id/dm-name-")
# Their models, as sysfs gives them on EC2, Azure and GCE.
MODELS = (
    *("Amazon EC2 NVMe Instance Storage", "Microsoft NVMe Direct Disk"),
    *("EphemeralDisk", "nvme_card"),
)


def part_of(storage: Provision, draft: Draft, named: Sequence[str] = ()) -> Provision:
    """Return the settings for scratch disks and all that stands on them, without any wipe.

    `named` has the devices that the platform calls scratch disks.
    """
    names = {name for name, each in storage.filesystems.items() if each.scratch} | set(named)
    names |= {re.sub(r"-part\d+$", "", name) for name in names}

    def is_scratch(name: str) -> bool:
        stems = {name, re.sub(r"-part\d+$", "", name), re.sub(r"p?\d+$", "", name)}
        if name.startswith(LINKS) or name in names or not stems.isdisjoint((*disks, *named)):
            return True
        with suppress(Failure):  # A label that two devices have.
            device = draft.find(name) or draft.find(re.sub(r"-part\d+$", "", name))
            return bool(device and device.is_scratch)
        return False

    disks = {}
    for name, disk in storage.disks.items():
        if is_scratch(name):
            kept = {
                key: replace(each, wipe_partition_entry=False)
                for key, each in disk.partitions.items()
            }
            disks[name] = replace(disk, wipe_table=False, partitions=kept)
            for _, label, partition in disk.named_partitions().values():
                names |= _tags("partlabel", label) | _tags("partuuid", partition.guid)
    raid = {
        name: replace(array, wipe_devices=False)
        for name, array in storage.raid.items()
        if all(map(is_scratch, array.devices))
    }
    names |= {f"/dev/md/{name}" for name in raid}
    luks = {  # A key that was given has been stored, and its source may be out of reach.
        name: replace(volume, wipe_volume=False, key_file=None)
        for name, volume in storage.luks.items()
        if is_scratch(volume.device)
    }
    names |= {folder + name for name in luks for folder in _VOLUMES}
    filesystems = {
        name: replace(each, wipe_filesystem=False, replaces=None)
        for name, each in storage.filesystems.items()
        if is_scratch(name)
    }
    for each in filesystems.values():
        names |= _tags("label", each.label) | _tags("uuid", each.uuid)
    mounts = {point: mount for point, mount in storage.mounts.items() if is_scratch(mount.device)}
    points = [*mounts, *(x.mount for x in filesystems.values() if isinstance(x.mount, str))]
    inside = tuple(f"{point.rstrip('/')}/" for point in points)
    swap = {
        name: x for name, x in storage.swap.items() if is_scratch(name) or name.startswith(inside)
    }
    return Provision(
        disks=disks, raid=raid, luks=luks, filesystems=filesystems, mounts=mounts, swap=swap
    )


def _tags(kind: str, value: str | None) -> set[str]:
    return {f"{kind.upper()}={value}", f"/dev/disk/by-{kind}/{value}"} if value else set()
