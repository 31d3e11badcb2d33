"""Planning a RAID array."""

from ebc_apply.disks.draft import Draft, mismatch
from ebc_apply.disks.model import Device, identities
from ebc_apply.disks.steps import Await, Command, Step, ZeroEnds, run
from ebc_core.runtime.block_devices import Content
from ebc_core.runtime.errors import Failure
from ebc_core.sections.storage_model import Raid

_MEMBER = "linux_raid_member"


def plan(draft: Draft, name: str, array: Raid) -> None:
    members = {}
    for given in array.devices:
        members[given] = draft.require(_key(name, given), given)
        draft.claim(members[given], given)
    contents = {given: device.content or Content() for given, device in members.items()}
    wipes = array.wipe_devices and all(
        draft.may_wipe(_key(name, given), given, identities(device.content), device.serial)
        for given, device in members.items()
    )
    if any(device.is_fresh for device in members.values()):
        wipes |= all(d.is_fresh or contents[given].is_blank for given, d in members.items())
    begun = draft.has_begun(_key(name, array.devices[0]))
    ours = begun.new if begun and begun.stage == "making" else None
    shape = f"{array.level} of {len(members) - array.spares}"
    is_whole = len({content.uuid for content in contents.values()}) == 1 and all(
        _is_member(device, name, shape) for device in members.values()
    )
    if is_whole and not wipes:
        _assemble(draft, name, members)
    elif wipes or all(content.is_blank or content.uuid == ours for content in contents.values()):
        _create(draft, name, array, members, wipes)
    else:
        strangers = [given for given, d in members.items() if not _is_member(d, name, shape)]
        given = min(strangers or members, key=lambda given: contents[given].is_blank)
        finding = f'holds {contents[given]}, and is not part of one {shape} named "{name}"'
        raise mismatch(given, finding, "wipe-devices", array.wipe_devices)


def _key(name: str, member: str) -> str:
    return f"raid {name} {member}"


def _is_member(device: Device, name: str, shape: str) -> bool:
    """Tell whether a device belongs to this array.

    The label is HOST:NAME. The shape is unknown in a partition that is still to be made.
    """
    content = device.content or Content()
    has_name = content.label.rpartition(":")[2] == name[:32] or len(content.label) == 32
    return content.format == _MEMBER and has_name and device.raid in ("", shape)


def _assemble(draft: Draft, name: str, members: dict[str, Device]) -> None:
    path, paths = f"/dev/md/{name}", [device.path for device in members.values()]
    for given, device in members.items():
        draft.keep(_key(name, given), (device.content or Content()).uuid, device.serial)
    holders = sorted({device.holder for device in members.values()} - {""})
    if running := [holder for holder in holders if holder in draft.devices]:
        draft.aliases[path] = running[0]
        return
    # udev may have gathered some of the members into an array that has not started.
    commands: list[Command] = [run("mdadm", "--stop", holder) for holder in holders]
    commands += [run("mdadm", "--assemble", "--run", path, *paths), Await(path)]
    draft.reveal("assemble", f"{path} from {', '.join(members)}", commands, members.values())
    _add_device(draft, path, members, None)


def _create(draft: Draft, name: str, array: Raid, members: dict[str, Device], wipes: bool) -> None:
    path = f"/dev/md/{name}"
    if draft.find(path) and not any(d.holder for d in members.values()):
        raise Failure(f"another array is at {path} already; give this one another name")
    uuid = draft.uuid_for(_key(name, array.devices[0]))
    notes = [draft.begin(_key(name, given), d, uuid, wipes) for given, d in members.items()]
    # An array that udev has started by itself is not in use, unless something uses the array.
    holders = {
        device.holder
        for device in members.values()
        if device.holder and device.content and device.content.format == _MEMBER
    }
    for holder in sorted(holders):
        if running := draft.devices.pop(holder, None):
            draft.require_unused(running, holder)
        draft.steps.append(Step("stop", holder, [run("mdadm", "--stop", holder)]))
    for given, device in members.items():
        draft.wipe(device._replace(use="") if device.holder in holders else device, given)
        content = Content(_MEMBER, f"any:{name}", uuid)
        draft.devices[device.path] = device._replace(content=content, slots=())
    create = run(
        *("mdadm", "--create", path, "--run", "--force", "--homehost=any", f"--uuid={uuid}"),
        *(f"--level={array.level}", f"--raid-devices={len(members) - array.spares}"),
        *([f"--spare-devices={array.spares}"] if array.spares else []),
        *array.options,
        *(device.path for device in members.values()),
    )
    making, done = zip(*notes, strict=True)
    commands = [*making, create, Await(path), ZeroEnds(path), *done]
    draft.steps.append(Step("create", f"{path}: {array.level} on {', '.join(members)}", commands))
    _add_device(draft, path, members, Content())


def _add_device(
    draft: Draft, path: str, members: dict[str, Device], content: Content | None
) -> None:
    at_most = sum(device.size for device in members.values())
    draft.devices[path] = Device(path, at_most, content)
    draft.aliases[path] = path
