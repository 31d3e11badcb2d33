"""Under --root there is no machine to probe, so the settings are listed as they stand."""

from collections.abc import Iterator

from ebc_apply.disks.steps import listed
from ebc_apply.job import Action
from ebc_core.schema.provision import Provision


def actions(storage: Provision) -> Iterator[Action]:
    for name, disk in storage.disks.items():
        if disk.wipe_table:
            condition = ", if it differs" if disk.wipe_table == "if-different" else ""
            yield listed("wipe", f"the partition table of {name}{condition}", destroys=True)
        for entry, partition in disk.partitions.items():
            size = f" of {partition.size}" if partition.size not in (None, "0") else ""
            action = "partition" if partition.should_exist else "delete"
            yield listed(action, f"{name}: {entry}{size}", partition.wipe_partition_entry)
    for name, array in storage.raid.items():
        what = f"/dev/md/{name}: {array.level} on {', '.join(array.devices)}"
        yield listed("create", what, array.wipe_devices)
    for name, volume in storage.luks.items():
        yield listed("encrypt", f"{volume.device} as /dev/mapper/{name}", volume.wipe_volume)
    for name, wanted in storage.filesystems.items():
        destroys = wanted.wipe_filesystem or bool(wanted.replaces)
        yield listed("format", f"{name} as {wanted.format}", destroys)
    for name, wanted in storage.filesystems.items():
        if isinstance(wanted.mount, str):
            yield listed("mount", f"{name} at {wanted.mount}")
    for point, mount in storage.mounts.items():
        yield listed("mount", f"{mount.device} at {point}")
    for name, swap in storage.swap.items():
        yield listed("swap", f"{'make and ' * bool(swap.size or swap.size_of_memory)}use {name}")
    for name in storage.grow_partitions:
        yield listed("grow", f"the partition of {name}")
