"""Planning a partition table, by Ignition's rules of reuse."""

from collections.abc import Sequence

from ebc_apply.disks import layout
from ebc_apply.disks.draft import Draft, mismatch, shown
from ebc_apply.disks.layout import Wanted
from ebc_apply.disks.model import Device, Entry, Slot, identities, partition_path
from ebc_apply.disks.steps import Await, Command, Run, Step, TellKernel, run
from ebc_core.runtime.block_devices import Content
from ebc_core.runtime.errors import Failure
from ebc_core.sections.storage_model import MIB, Disk
from ebc_core.settings.tree import clean_path

_LINUX_DATA = "0fc63daf-8483-4772-8e79-3d69d8477de4"
_EXTENDED = ("5", "f", "85")
_ROUNDING = 8 * MIB  # What a tool may leave unused behind a partition that fills its disk.
_WHILE_IN_USE = ("sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", "--wipe=never")


def plan(draft: Draft, name: str, settings: Disk) -> None:
    key = f"disk {name}"
    if (disk := draft.locate(key, name, settings.optional)) is None:
        return
    if disk.disk:
        raise Failure(f"{name} is a partition of {disk.disk}; give disks the whole disk")
    if settings.partitions:
        draft.claim(disk, name)
    draft.aliases[clean_path(name)] = disk.path
    content, wanted = disk.content or Content(), layout.wanted_partitions(name, disk, settings)
    is_same_kind = content.table == layout.TABLES[settings.table] and not content.format
    asks = settings.wipe_table is True
    is_unwanted = False  # Whether it is the table that a scratch disk comes with.
    if (settings.wipe_table == "if-different" or disk.is_fresh) and wanted:
        matches = is_same_kind and len(disk.slots) == len(wanted)
        differs = not (matches and all(_is_there(draft, disk, each) for each in wanted))
        asks, is_unwanted = asks or differs, differs and disk.is_fresh
    wipes = is_unwanted or (asks and draft.may_wipe(key, name, identities(content), disk.serial))
    if wipes or (content.is_blank and wanted):
        _new_table(draft, name, disk, settings, wanted, wipes)
    elif wanted and not is_same_kind:
        finding = f"holds {content}, and not a {settings.table.upper()} partition table"
        raise mismatch(name, finding, "wipe-table", asks)
    else:
        spends = settings.wipe_table is not False and not asks
        draft.keep(key, content.table_id, disk.serial, wipes=spends)
        _amend_table(draft, name, disk, wanted, table_is_spent=asks)


def plan_growth(draft: Draft, name: str, settings: Disk) -> None:
    """Plan only that a partition which was to fill its disk does so again."""
    disk = draft.require(f"disk {name}", name)
    draft.aliases[clean_path(name)] = disk.path
    wanted = layout.wanted_partitions(name, disk, settings)
    for each in wanted:
        slot = _existing(draft, disk, each)
        if slot and set(_differences(draft, disk, each, slot)) <= {"size"}:
            _fill(draft, name, draft.devices[disk.path], each, slot, wanted)


def _place(
    draft: Draft, name: str, disk: Device, slots: Sequence[Slot], each: Wanted, taken: set[int]
) -> Slot:
    """A new partition, beside `slots`. `taken` are the numbers that other settings name."""
    assert disk.content
    table, start = disk.content.table, each.start
    if not start:
        areas = layout.free_areas(disk, table, slots) or [(disk.size, disk.size)]
        start = -(-max(areas, key=lambda area: area[1] - area[0])[0] // MIB) * MIB
    if table == "gpt" and start < (least := 2 * disk.sector + layout.GPT_ENTRIES):
        raise Failure(f"{name}: the partition {each.name} must start at byte {least} or later")
    room = layout.room_at(disk, table, slots, start)
    size = each.size or room // MIB * MIB
    if not 0 < size <= room:
        needed = f"{size // MIB} MiB" if size else "space"
        raise Failure(
            f"{name} has no room for the partition {each.name}, so nothing was changed: it needs "
            f"{needed}, and {room // MIB} MiB are free at {start // MIB} MiB"
        )
    used = taken | {slot.number for slot in slots}
    if not (number := each.number or min(set(range(1, 129)) - used, default=0)):
        raise Failure(f"{name} has no free number for the partition {each.name}")
    if table == "dos":
        return Slot(number, start, size, each.type or "83", f"{disk.content.table_id}-{number:02x}")
    guid = (each.settings.guid or draft.uuid_for(each.key)).lower()
    kind = (each.settings.type_guid or _LINUX_DATA).lower()
    return Slot(number, start, size, kind, guid, each.label)


def _new_table(
    draft: Draft, name: str, disk: Device, settings: Disk, wanted: list[Wanted], wipes: bool
) -> None:
    key, table = f"disk {name}", layout.TABLES[settings.table]
    wanted = [each for each in wanted if each.settings.should_exist]
    table_id = draft.uuid_for(key)[: 8 if table == "dos" else None] if wanted else ""
    making, done = draft.begin(key, disk, table_id, wipes)
    is_resumed = bool(draft.has_begun(key))
    is_erasing = settings.wipe_table == "if-different" and (wipes or is_resumed)
    is_erasing |= disk.is_fresh or (disk.is_scratch and is_resumed)
    draft.wipe(disk, name)
    disk = draft.devices[disk.path] = disk._replace(content=Content(), slots=(), is_fresh=False)
    if not wanted:
        draft.steps.append(Step("", name, [done]))
        return
    disk = disk._replace(content=Content(table=table, table_id=table_id))
    slots: list[Slot] = []
    notes: list[Command] = []
    for each in wanted:
        slots.append(_place(draft, name, disk, slots, each, {w.number or 0 for w in wanted}))
        entry = Entry("planned", slots[-1].guid, wipes=each.settings.wipe_partition_entry)
        notes.append(draft.pin(each.key, entry)[1])
    draft.devices[disk.path] = disk = disk._replace(slots=tuple(slots))
    added = [_add_device(draft, disk, slot, is_erasing) for slot in slots]
    script = [f"label: {table}", f"label-id: {'0x' * (table == 'dos')}{table_id}"]
    if table == "gpt":  # sfdisk's own is 1 MiB, or a RAID's whole stripe if that is larger.
        script.append(f"first-lba: {min(MIB, *(slot.start for slot in slots)) // disk.sector}")
    script += [f"{partition_path(disk.path, s.number)} : {_fields(disk, s)}" for s in slots]
    erase = f"--wipe-partitions={'always' if is_erasing else 'never'}"
    write = Run(["sfdisk", "--quiet", "--lock", erase, disk.path], "\n".join([*script, ""]))
    commands = [making, write, *(Await(device.path) for device in added), *notes, done]
    what = f"{shown(name, disk)}: {settings.table.upper()} with {', '.join(map(_described, slots))}"
    destroys = is_erasing and any(
        not draft.machine.content_at(disk.path, slot.start, slot.size).is_blank for slot in slots
    )
    draft.steps.append(Step("partition", what, commands, destroys))


def _amend_table(
    draft: Draft, name: str, disk: Device, wanted: list[Wanted], table_is_spent: bool
) -> None:
    """One write for each change, which leaves boot code and all other entries as they are."""
    to_make = []
    for each in wanted:
        disk, settings = draft.devices[disk.path], each.settings
        slot = _existing(draft, disk, each)
        differs = _differences(draft, disk, each, slot) if slot else []
        if slot is None:
            to_make += [(each, "")] * settings.should_exist
        elif not differs:
            _fill(draft, name, disk, each, slot, wanted)
        elif (
            settings.resize
            and differs == ["size"]
            and layout.size_for(disk, each, slot) > slot.size
        ):
            _grow(draft, name, disk, each, slot)
        elif settings.wipe_partition_entry and draft.may_wipe(each.key, name, [slot.guid], ""):
            _delete(draft, name, disk, each, slot)
            to_make += [(each._replace(number=slot.number), slot.guid)] * settings.should_exist
        else:
            finding = f"has a partition {_described(slot)} that should not exist"
            if settings.should_exist:
                finding = f"has a partition {_described(slot)} with another {' and '.join(differs)}"
                finding += ", and none is ever shrunk" * (settings.resize and differs == ["size"])
            is_set = settings.wipe_partition_entry or table_is_spent
            raise mismatch(name, finding, "wipe-partition-entry or wipe-table", is_set)
    for each, replaced in to_make:
        disk = draft.devices[disk.path]
        slot = _place(draft, name, disk, disk.slots, each, {w.number or 0 for w in wanted})
        entry = Entry("planned", slot.guid, [replaced], wipes=each.settings.wipe_partition_entry)
        making, done = draft.pin(each.key, entry)
        draft.devices[disk.path] = disk._replace(slots=(*disk.slots, slot))
        _add_device(draft, disk, slot)
        commands = [making, *_write_slot(disk, slot, _fields(disk, slot)), done]
        draft.steps.append(
            Step("partition", f"{shown(name, disk)}: add {_described(slot)}", commands)
        )


def _existing(draft: Draft, disk: Device, each: Wanted) -> Slot | None:
    if each.number:
        return next((slot for slot in disk.slots if slot.number == each.number), None)
    known = draft.memory.entries.get(each.key)
    guid = (each.settings.guid or (known.new if known else "")).lower()
    found = [slot for slot in disk.slots if slot.guid == guid]
    found = found or [slot for slot in disk.slots if each.label and slot.label == each.label]
    if len(found) > 1:
        raise Failure(f'{disk.path} has several partitions "{each.label}"; give the number of one')
    return found[0] if found else None


def _is_there(draft: Draft, disk: Device, each: Wanted) -> bool:
    slot = _existing(draft, disk, each)
    return slot is not None and not _differences(draft, disk, each, slot)


def _differences(draft: Draft, disk: Device, each: Wanted, slot: Slot) -> list[str]:
    if not each.settings.should_exist:
        return ["existence"]
    known = draft.memory.entries.get(each.key)
    # Other tools round a share, or "the rest", in other ways, and a disk may have grown since.
    slack = disk.size // 100 + 2 * MIB if each.is_share else 0 if each.size else 2 * MIB
    is_spent = not set(identities(disk.content)).isdisjoint(draft.memory.wiped)
    is_known = known.new == slot.guid if known else is_spent
    is_settled = bool(slack and is_known and not each.settings.resize)
    has_size = each.size is None or abs(layout.size_for(disk, each, slot) - slot.size) <= slack
    agrees = {
        "label": each.label in ("", slot.label),
        "start": each.start in (0, slot.start),
        "size": has_size or is_settled,
        "type": each.type in ("", slot.type.lstrip("0")),
        "GUID": (each.settings.guid or slot.guid).lower() == slot.guid,
    }
    return [field for field, same in agrees.items() if not same]


def _fill(
    draft: Draft, name: str, disk: Device, each: Wanted, slot: Slot, wanted: list[Wanted]
) -> None:
    """Keep a partition, and grow it if it was to fill a disk that has grown since."""
    device = draft.devices.get(partition_path(disk.path, slot.number))
    fills = device is not None and _was_to_fill(disk, device, each, slot, wanted)
    if fills and layout.room_for(disk, slot) - slot.size > _ROUNDING:
        _grow(draft, name, disk, each._replace(size=0), slot)
        return
    if device and (fills or each.settings.resize):
        draft.filling.append(device.path)
    _keep(draft, disk, each, slot)


def _was_to_fill(
    disk: Device, device: Device, each: Wanted, slot: Slot, wanted: list[Wanted]
) -> bool:
    """Tell whether a partition has no size of its own, and took the end of the disk as it was."""
    settings, is_last = each.settings, slot.end == max(other.end for other in disk.slots)
    if device.content and device.content.format == "linux_raid_member":
        return False  # It may keep its superblock at its end.
    if settings.resize and (each.size == 0 or settings.size == "100%"):
        return True
    if not is_last or "root file system" in device.use or slot.type in _EXTENDED:
        return False
    if each.size and (settings.resize or not each.is_share):
        return False
    if disk.content and disk.content.table == "gpt":
        return 0 <= disk.table_end - slot.end <= _ROUNDING
    # An MBR table does not tell how large its disk was, so the settings must describe all of it.
    shares = sum(other.size or 0 for other in wanted if other.is_share)
    return len(wanted) == len(disk.slots) and (not each.size or shares > disk.size - _ROUNDING)


def _keep(draft: Draft, disk: Device, each: Wanted, slot: Slot) -> None:
    draft.keep(each.key, slot.guid, "", wipes=each.settings.wipe_partition_entry)
    path = partition_path(disk.path, slot.number)
    if path not in draft.devices or draft.devices[path].size != slot.size:
        # A run was killed between writing the table and telling the kernel.
        if path not in draft.devices:
            _add_device(draft, disk, slot)
        draft.steps.append(Step("", path, [TellKernel(disk.path, slot.number), Await(path)]))


def _grow(draft: Draft, name: str, disk: Device, each: Wanted, slot: Slot) -> None:
    grown = slot._replace(size=layout.size_for(disk, each, slot))
    if grown.size > layout.room_for(disk, slot):
        raise Failure(f"{name} has no room to grow the partition {_described(slot)}")
    draft.keep(each.key, slot.guid, "", wipes=each.settings.wipe_partition_entry)
    slots = tuple(grown if other == slot else other for other in disk.slots)
    draft.devices[disk.path] = disk._replace(slots=slots)
    if device := draft.devices.get(partition_path(disk.path, slot.number)):
        draft.devices[device.path] = device._replace(size=grown.size, slot=grown)
        draft.filling.append(device.path)
    fields = f"start={slot.start // disk.sector}, size={grown.size // disk.sector}"
    what = f"{shown(name, disk)}: partition {_described(slot)} to {grown.size // MIB} MiB"
    draft.steps.append(Step("grow", what, _write_slot(disk, slot, fields)))


def _delete(draft: Draft, name: str, disk: Device, each: Wanted, slot: Slot) -> None:
    if device := draft.devices.pop(partition_path(disk.path, slot.number), None):
        draft.require_unused(device, f"partition {slot.number} of {name}")
    if slot.type in _EXTENDED:
        raise Failure(f"partition {slot.number} of {name} is an extended one; delete it by hand")
    draft.devices[disk.path] = disk._replace(slots=tuple(s for s in disk.slots if s != slot))
    commands: list[Command] = [
        TellKernel(disk.path, slot.number, is_deleted=True),  # It refuses if that is in use now.
        run(*_WHILE_IN_USE, "--delete", disk.path, str(slot.number)),
        TellKernel(disk.path, slot.number, is_deleted=True),  # udev may have brought it back.
    ]
    if not each.settings.should_exist:
        commands.append(draft.pin(each.key, Entry("planned", old=[slot.guid], wipes=True))[1])
    what = f"{shown(name, disk)}: partition {_described(slot)}"
    draft.steps.append(Step("delete", what, commands, destroys=True))


def _write_slot(disk: Device, slot: Slot, fields: str) -> list[Command]:
    arguments = [*_WHILE_IN_USE, "--wipe-partitions=never", f"--partno={slot.number}", disk.path]
    return [
        Run(arguments, f"{fields}\n"),
        TellKernel(disk.path, slot.number),
        Await(partition_path(disk.path, slot.number)),
    ]


def _add_device(draft: Draft, disk: Device, slot: Slot, is_erased: bool = False) -> Device:
    """A new partition shows whatever lies at its place, such as an older file system."""
    content = Content() if is_erased else draft.machine.content_at(disk.path, slot.start, slot.size)
    path = partition_path(disk.path, slot.number)
    draft.devices[path] = Device(path, slot.size, content, (), disk.path, slot, slot.guid)
    return draft.devices[path]


def _fields(disk: Device, slot: Slot) -> str:
    """A line of sfdisk's script. The label is escaped, so that it stays text."""
    fields = f"start={slot.start // disk.sector}, size={slot.size // disk.sector}, type={slot.type}"
    if len(slot.guid) == 36:
        fields += f", uuid={slot.guid}"
    escaped = "".join(f"\\x{byte:02x}" for byte in slot.label.encode())
    return f'{fields}, name="{escaped}"' if escaped else fields


def _described(slot: Slot) -> str:
    label = f' "{slot.label}"' if slot.label else ""
    return f"{slot.number}{label} of {slot.size // MIB} MiB"
