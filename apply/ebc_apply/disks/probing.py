"""Reading the machine's block devices. Nothing here writes to one."""

import errno
import glob
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress

from ebc_apply.disks import ntfs, scratch, uses
from ebc_apply.disks.model import Device, Key, Machine, Slot
from ebc_core.runtime import block_devices, log, mounts, node, tools
from ebc_core.runtime.block_devices import Content
from ebc_core.runtime.errors import Failure, describe_error

_BLOCK = "/sys/class/block"
_SERIALS = ("wwid", "device/wwid", "serial", "device/serial")
_XFS_IN_PROGRESS = 126  # The byte of the superblock that mkfs.xfs clears last.
_WRONG_KEY = "(exit 2)"
_CLOUD_INITS_MARK = "/var/lib/cloud/instances/*/sem/config_disk_setup"
_AZURES_LABEL = "Temporary Storage"


def machine(keys: Mapping[str, Key], with_devices: bool = True) -> Machine:
    if with_devices:
        settle()
    mounted = {mount.point: mount.device() or mount.file_system for mount in mounts.table()}
    swaps = _swaps()
    return Machine(
        _devices(mounted, swaps) if with_devices else {},
        os.path.realpath,
        block_devices.probe,
        key_opens,
        is_half_made,
        file_format,
        mounted,
        swaps,
        keys,
        bool(glob.glob("/dev/tpmrm*")),
        list(uses.configured()),
        has_cloud_init_set_up_disks(),
    )


def has_cloud_init_set_up_disks() -> bool:
    return bool(glob.glob(_CLOUD_INITS_MARK))


def settle() -> None:
    """Wait until udev has read the changed devices, made their links and started any array."""
    if os.path.exists("/run/udev/control"):
        with suppress(Failure):  # A slow device elsewhere is no reason to stop.
            tools.run("udevadm", "settle", "--timeout=30")


def _node(name: str) -> str:
    return f"/dev/{name.replace('!', '/')}"


def _swaps() -> frozenset[str]:
    try:
        with open("/proc/swaps", "rb") as file:
            return frozenset(mounts.unescape(line.split()[0]) for line in list(file)[1:])
    except FileNotFoundError:
        return frozenset()


def _devices(mounted: Mapping[str, str], swaps: frozenset[str]) -> dict[str, Device]:
    found: dict[str, Device] = {}
    opened = uses.running()
    names = os.listdir(_BLOCK) if os.path.isdir(_BLOCK) else []
    for name in sorted(names, key=lambda name: (bool(_attribute(name, "partition")), name)):
        size = int(_attribute(name, "size") or 0) * 512
        if not size or not os.path.exists(path := _node(name)):
            continue
        try:
            found[path] = _in_place(name, read(path, size), found, mounted, swaps, opened)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EPERM) and os.geteuid():
                raise Failure(f"{path} cannot be read; run this as root") from None
            log.debug(f"{path} is left out: {describe_error(error)}")
    linked = {os.path.realpath(x) for link in scratch.LINKS for x in glob.glob(f"{link}*")}
    return with_scratch(found, linked)


def with_scratch(devices: dict[str, Device], linked: set[str]) -> dict[str, Device]:
    """Mark the scratch disks, by their model, their label or a link of udev's to them."""
    marked = dict(devices)
    for disk in (device for device in devices.values() if not device.disk):
        parts = [disk, *(device for device in devices.values() if device.disk == disk.path)]
        filled = [each for each in parts if each.content and each.content.format]
        is_azures = any(x.content and x.content[:2] == ("ntfs", _AZURES_LABEL) for x in filled)
        if disk.is_scratch or disk.path in linked or is_azures:
            # A large disk has a small, reserved partition in front.
            is_fresh = (
                len(parts) <= 3
                and len(parts) == len(disk.slots) + 1
                and [x.content and x.content.format for x in filled] == ["ntfs"]
                and filled[0].size == max(each.size for each in parts[1:] or parts)
                and ntfs.is_empty(filled[0].path)
            )
            for each in parts:
                fresh = is_fresh and each in (disk, *filled)
                marked[each.path] = each._replace(is_scratch=True, is_fresh=fresh)
    return marked


def _attribute(name: str, attribute: str) -> str:
    return node.sysfs(f"class/block/{name}/{attribute}")


def read(path: str, size: int) -> Device:
    """What the bytes of a device, or of an image file, say."""
    device = Device(path, size, content := block_devices.probe(path))
    if content.format == "linux_raid_member" and tools.find("mdadm"):
        printed = tools.run("mdadm", "--examine", "--export", path, also_fine=1)
        facts = dict(line.partition("=")[::2] for line in printed.splitlines())
        return device._replace(raid=f"{facts.get('MD_LEVEL')} of {facts.get('MD_DEVICES')}")
    if content.table in ("gpt", "dos") and not content.format:
        end = _end_of_gpt(path) if content.table == "gpt" else 0
        return device._replace(slots=_slots(path, content), table_end=end)
    return device


def _end_of_gpt(path: str) -> int:
    """Return where the GPT's usable area ends, in bytes.

    This reads the header itself, since sfdisk shows the table as it would mend it.
    """
    with open(path, "rb") as disk:
        start = disk.read(8192)
    sector = next((size for size in (512, 4096) if start.startswith(b"EFI PART", size)), 0)
    return (int.from_bytes(start[sector + 48 : sector + 56], "little") + 1) * sector


def _slots(path: str, content: Content) -> tuple[Slot, ...]:
    printed = tools.run("sfdisk", "--json", path, also_fine=1)
    table = json.loads(printed[printed.index("{") :])["partitiontable"] if "{" in printed else {}
    slots = []
    for entry in table.get("partitions", ()):
        number, sector = int(re.findall("[0-9]+", entry["node"])[-1]), table["sectorsize"]
        guid = entry.get("uuid", f"{content.table_id}-{number:02x}").lower()
        start, size = entry["start"] * sector, entry["size"] * sector
        slots.append(Slot(number, start, size, entry["type"].lower(), guid, entry.get("name", "")))
    return tuple(slots)


def _in_place(
    name: str,
    device: Device,
    disks: Mapping[str, Device],
    mounted: Mapping[str, str],
    swaps: frozenset[str],
    opened: Mapping[str, str],
) -> Device:
    """Add what the kernel knows of the device: its disk, its serial number and its users."""
    holders = [_node(holder) for holder in sorted(os.listdir(f"{_BLOCK}/{name}/holders"))]
    points = [point for point, source in mounted.items() if source == device.path]
    folder = os.path.realpath(f"{_BLOCK}/{name}")
    has_partitions = any(entry.startswith(name) for entry in os.listdir(folder))
    use = ""
    if "/" in points:
        use = "holds the root file system, which only an initramfs could replace"
    elif points:
        use = f"is mounted at {points[0]}"
    elif holders or device.path in swaps:
        use = f"is in use by {holders[0]}" if holders else "is in use as swap"
    elif device.path in opened:
        use = opened[device.path]
    elif _attribute(name, "ro") == "1":
        use = "is read-only"
    elif not has_partitions and _is_busy(device.path):  # A disk is busy if a partition is.
        use = "is in use"
    device = device._replace(use=use, holder=holders[0] if holders else "")
    if number := _attribute(name, "partition"):
        disk = _node(os.path.basename(os.path.dirname(folder)))
        slots = disks[disk].slots if disk in disks else ()
        slot = next((slot for slot in slots if slot.number == int(number)), None)
        return device._replace(disk=disk, slot=slot, serial=slot.guid if slot else "")
    return device._replace(
        serial=next(filter(None, (_attribute(name, each) for each in _SERIALS)), ""),
        sector=int(_attribute(name, "queue/logical_block_size") or 512),
        is_scratch=_attribute(name, "device/model").startswith(scratch.MODELS),
    )


def _is_busy(path: str) -> bool:
    """Tell whether a device is in use, even by a mount in another namespace."""
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        return error.errno == errno.EBUSY
    return False


def key_opens(path: str, key: Key) -> bool:
    try:
        tools.run("cryptsetup", "open", "--test-passphrase", f"--key-file={key.path}", path)
    except Failure as failure:
        # Lack of memory, say, must not pass for a wrong key.
        if _WRONG_KEY in str(failure) or "No usable keyslot" in str(failure):
            return False
        raise
    return True


def is_half_made(path: str, kind: str) -> bool:
    """The other tools write their signature last, so a half-made device shows none."""
    if kind == "xfs":
        with open(path, "rb") as device:
            return device.read(_XFS_IN_PROGRESS + 1)[-1] != 0
    if kind == "vfat":
        with open(path, "rb") as device:
            boot = device.read(512)
            device.seek(
                int.from_bytes(boot[11:13], "little") * int.from_bytes(boot[14:16], "little")
            )
            return device.read(2) != bytes([boot[21], 0xFF])  # How every FAT begins.
    return False


def file_format(path: str) -> str | None:
    if not os.path.lexists(path):
        return None
    return block_devices.probe(path).format if os.path.isfile(path) else ""
