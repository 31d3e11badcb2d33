"""Planning a file system or a swap area."""

import itertools

from ebc_apply.disks import tab_files
from ebc_apply.disks.draft import Draft, mismatch, shown
from ebc_apply.disks.model import Device, identities
from ebc_apply.disks.steps import Await, Command, Step, run
from ebc_core.runtime.block_devices import Content
from ebc_core.runtime.errors import Failure
from ebc_core.sections.storage_model import MIB, Filesystem
from ebc_core.settings.tree import clean_path

# Known before the wipe, where mkfs would only say so after it.
_SMALLEST_MIB = {"xfs": 300, "btrfs": 109}


def plan(draft: Draft, name: str, wanted: Filesystem) -> Device | None:
    """The device as it will be, or None if it is optional and absent."""
    key = f"filesystem {name}"
    if (device := draft.locate(key, name, wanted.optional)) is None:
        return None
    if wanted.partition and device.slots:
        device = _choose_partition(draft, key, name, wanted, device)
    draft.claim(device, name)
    if not wanted.partition:
        draft.aliases[clean_path(name)] = device.path
    if (content := device.content) is None:
        draft.later_tools += _mkfs(wanted, "", "")[:1]
        what = f"{name} as {wanted.format}, unless it holds that"
        draft.steps.append(Step("format", what, destroys=wanted.wipe_filesystem))
        return device
    asks = wanted.wipe_filesystem or wanted.format != content.format == wanted.replaces
    wipes = device.is_fresh or (
        asks and draft.may_wipe(key, name, identities(content), device.serial)
    )
    begun = draft.has_begun(key)
    is_ours = begun and begun.stage == "making" and begun.new == content.uuid.lower() != ""
    if wipes or content.is_blank or (is_ours and _is_half_made(draft, device, content)):
        _make(draft, key, name, wanted, device, wipes)
    elif _matches(wanted, content):
        draft.keep(key, content.uuid, device.serial, wipes=wanted.wipe_filesystem)
    else:
        wish = Content(wanted.format, _label(wanted)) if wanted.format != "none" else Content()
        uuid = f" with the UUID {wanted.uuid}" if wanted.uuid else ""
        raise mismatch(name, f"holds {content}, and not {wish}{uuid}", "wipe-filesystem", asks)
    return draft.devices[device.path]


def _is_half_made(draft: Draft, device: Device, content: Content) -> bool:
    return not device.use and draft.machine.is_half_made(device.path, content.format)


def _matches(wanted: Filesystem, content: Content) -> bool:
    has_label = wanted.partition == "any" or (wanted.label or content.label) == content.label
    uuids = {each.replace("-", "").lower() for each in (wanted.uuid or content.uuid, content.uuid)}
    return content.format == wanted.format and has_label and len(uuids) == 1


def _choose_partition(
    draft: Draft, key: str, name: str, wanted: Filesystem, disk: Device
) -> Device:
    known = draft.memory.entries.get(key)
    free = [
        (device, device.content)
        for device in draft.partitions_of(disk)
        if device.content and not draft.is_claimed(device) and device.size > MIB
    ]
    suitable = [
        *(device for device, _ in free if known and known.serial and device.serial == known.serial),
        *(device for device, content in free if _matches(wanted, content)),
        *(device for device, content in free if content.format == wanted.replaces),
        *(device for device, _ in free if device.is_fresh),
        *(device for device, content in free if content.is_blank and not device.use),
    ]
    if not suitable and len(free) != 1:
        raise Failure(
            f"{name} has no partition that is blank or holds this {wanted.format}, so nothing was "
            f"changed; name one, as in {name}-part1"
        )
    return suitable[0] if suitable else free[0][0]


def _make(
    draft: Draft, key: str, name: str, wanted: Filesystem, device: Device, wipes: bool
) -> None:
    if device.size < (smallest := _SMALLEST_MIB.get(wanted.format, 0)) * MIB:
        raise Failure(f"{name} is too small for {wanted.format}, which needs {smallest} MiB")
    uuid = "" if wanted.format == "none" else (wanted.uuid or draft.uuid_for(key)).lower()
    if wanted.format == "vfat":
        digits = uuid.replace("-", "").upper()
        uuid = f"{digits[:4]}-{digits[4:8]}"
    if wanted.format == "swap" and (known := draft.memory.entries.get(key)) and known.new != uuid:
        draft.fstab.append(tab_files.without_swap(f"UUID={known.new}"))
    making, done = draft.begin(key, device, uuid, wipes)
    draft.wipe(device, name)
    if wanted.format == "none":
        draft.steps.append(Step("", name, [done]))
        content = Content()
    else:
        content = Content(wanted.format, _label(wanted), uuid)
        commands: list[Command] = [
            making,
            run(*_mkfs(wanted, uuid, device.path)),
            done,
            Await(device.path),
        ]
        draft.steps.append(Step("format", f"{shown(name, device)} as {content}", commands))
    draft.devices[device.path] = device._replace(content=content, slots=())


def _label(wanted: Filesystem) -> str:
    """Older configs give it among mkfs's options."""
    flags = ("-n",) if wanted.format == "vfat" else ("-L", "--label")
    given = [value for flag, value in itertools.pairwise(wanted.options) if flag in flags]
    return wanted.label or (given[-1] if given else "")


def _mkfs(wanted: Filesystem, uuid: str, path: str) -> list[str]:
    """The force flags only silence questions: the device is blank by now."""
    commands = {
        "xfs": ["mkfs.xfs", "-q", "-f", "-m", f"uuid={uuid}"],
        "btrfs": ["mkfs.btrfs", "-q", "-f", "-U", uuid],
        "vfat": ["mkfs.vfat", "-I", "--mbr=n", "-i", uuid.replace("-", "")],
        "swap": ["mkswap", "-f", "-U", uuid],
        "none": ["wipefs"],
    }
    command = commands.get(wanted.format, [f"mkfs.{wanted.format}", "-q", "-U", uuid])
    label = ["-n" if wanted.format == "vfat" else "-L", wanted.label] if wanted.label else []
    return [*command, *label, *wanted.options, path]
