"""Planning mounts and swap: their lines in /etc/fstab, and putting them in force now."""

from collections.abc import Sequence
from typing import NamedTuple

from ebc_apply.disks import mount_secrets, tab_files
from ebc_apply.disks.draft import Draft, is_unstable
from ebc_apply.disks.model import Device
from ebc_apply.disks.steps import Command, MakeSwapFile, MountAt, Step, StoreSecret, run
from ebc_core.runtime.errors import Failure
from ebc_core.sections.storage_model import Mount, Swap, is_device, is_mounted_at_boot


class Wanted(NamedTuple):
    point: str
    mount: Mount
    device: Device | None
    source: str  # As /etc/fstab is to name it.

    def order(self) -> tuple[bool, int]:
        """Outer mounts come first, and bind mounts after all that they may show."""
        is_bind = not {"bind", "rbind"}.isdisjoint(",".join(self.mount.options).split(","))
        return is_bind, self.point.count("/")


def lasting_name(name: str, device: Device) -> str:
    """A name that means this device at the next boot too."""
    if name.startswith("/dev/mapper/") or not device.content or not device.content.uuid:
        return name
    return f"UUID={device.content.uuid}"


def find(draft: Draft, key: str, name: str, optional: bool) -> tuple[Device | None, str]:
    """The device of a plain mount or of swap, and its name for /etc/fstab."""
    if not is_device(name):
        return None, name
    if any(device.content is None for device in draft.devices.values()) and not draft.find(name):
        return None, name  # It may be inside a volume that is still to be opened.
    is_tied = is_unstable(name) or "-part" in name
    device = draft.locate(key, name, optional)
    if device is None:
        known = draft.memory.entries.get(key)
        return None, f"UUID={known.new}" if is_tied and known and len(known.new) == 36 else name
    if is_tied and device.content and device.content.uuid:
        draft.keep(key, device.content.uuid, device.serial)
    return device, lasting_name(name, device) if is_tied else name


def plan_mount(draft: Draft, wanted: Wanted, is_scratch: bool) -> None:
    point, mount, device, source = wanted
    content = device.content if device else None
    kind = content.format if content and content.format and mount.format == "auto" else mount.format
    is_absent = device is None and is_device(mount.device)
    options, secret_file, secret = mount_secrets.separated(point, kind, mount.options)
    if secret:
        draft.steps.append(Step("", point, [StoreSecret(secret_file, secret)]))
    draft.fstab.append(
        tab_files.fstab_line(source, point, kind, options, not is_absent, is_scratch, draft.fstab)
    )
    there = draft.machine.mounted.get(point)
    if is_absent or not is_mounted_at_boot(mount.options):
        return
    if there is not None and (_is_same(draft, there, device) if device else there[:1] != "/"):
        return
    if there is not None and device is None and wanted.order()[0]:
        return  # A bind mount shows the device of its source.
    problem = ""
    if there is not None:
        problem = f"{there} is mounted there"
    elif content and not content.format:
        fix = "name one of its partitions" if content.table else "format it under filesystems"
        problem = f"it holds {content}; {fix}"
    if problem:
        _refuse(draft, f"{mount.device} cannot be mounted at {point}: {problem}", mount.optional)
        return
    before = draft.machine.devices.get(device.path) if device else None
    is_new = device is not None and (before is None or before.content != content)
    command = MountAt(device.path if device else source, point, kind, options, is_new)
    draft.steps.append(
        Step("mount", f"{mount.device} at {point}", [command], optional=mount.optional)
    )


def _is_same(draft: Draft, mounted: str, device: Device) -> bool:
    """A Btrfs of several devices shows only one of them as mounted."""
    other = draft.devices.get(mounted)
    is_btrfs = device.content is not None and device.content.format == "btrfs"
    return mounted == device.path or (
        is_btrfs and other is not None and other.content == device.content
    )


def plan_swap(
    draft: Draft,
    name: str,
    swap: Swap,
    device: Device | None,
    source: str,
    points: Sequence[str],
    is_scratch: bool,
) -> None:
    """Plan a swap file or device. `points` are all the mount points of the settings."""
    draft.fstab.append(
        tab_files.fstab_line(source, "none", "swap", swap.options, False, is_scratch)
    )
    if device is None and is_device(name):
        return
    path = device.path if device else draft.machine.real_path(name)
    if path in draft.machine.swaps or not is_mounted_at_boot(swap.options):
        return
    under = [point for point in points if path.startswith(f"{point}/")]
    is_visible = all(point in draft.machine.mounted for point in under)
    found: str | None = None
    if device:
        found = device.content.format if device.content else "swap"
    elif is_visible:
        found = draft.machine.file_format(path)
    if found not in (None, "swap"):
        _refuse(draft, f"{name} holds no swap area, so it was not touched", swap.optional)
        return
    words = [word for word in ",".join(swap.options).split(",") if word not in ("", "nofail")]
    turn_on = run("swapon", *([f"--options={','.join(words)}"] if words else []), path)
    if found is None and (swap.size or swap.size_of_memory):
        commands: list[Command] = [MakeSwapFile(path, swap, under), turn_on]
        draft.steps.append(Step("swap", f"make and use {name}", commands, optional=swap.optional))
    elif found is None and is_visible:
        _refuse(draft, f"there is no swap file {name}; give it a size", swap.optional)
    else:
        draft.steps.append(Step("swap", f"use {name}", [turn_on], optional=swap.optional))


def _refuse(draft: Draft, message: str, optional: bool) -> None:
    if not optional:
        raise Failure(message)
    draft.warnings.append(message)
