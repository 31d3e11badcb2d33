"""A plan in the making: the devices as they will be, and the rule that a wipe happens once."""

import re
from collections.abc import Callable, Iterable, Sequence

import msgspec

from ebc_apply.disks.model import (
    Device,
    Entry,
    Machine,
    Memory,
    identities,
    partition_path,
    serial_name,
)
from ebc_apply.disks.steps import Command, Note, Step, run
from ebc_apply.disks.tab_files import Line
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import clean_path

_TAG = re.compile(r"(LABEL|UUID|PARTLABEL|PARTUUID)=\"?(.*?)\"?|/dev/disk/by-(\w+)/([^/]+)")
_PARTITION_SUFFIXES = (r"(.+)-part(\d{1,3})", r"(.+\d)p(\d{1,3})", r"(.+\D)(\d{1,3})")
_STABLE_NAMES = ("/dev/disk/", "/dev/md/", "/dev/mapper/")


class Missing(Failure):
    """A device that may still appear."""

    def __init__(self, name: str, optional: bool) -> None:
        super().__init__(f"there is no device {name}")
        self.optional = optional


class Draft:
    def __init__(
        self, machine: Machine, memory: Memory, new_uuid: Callable[[], str], is_patient: bool
    ) -> None:
        """While `is_patient`, an optional device that is absent is waited for like any other."""
        self.machine, self.memory, self.new_uuid = machine, memory, new_uuid
        self.devices = dict(machine.devices)
        self.aliases: dict[str, str] = {}  # Names whose meaning the plan has decided.
        self.steps: list[Step] = []
        self.pins: dict[str, Entry] = {}  # Written down before the first step.
        self.fstab: list[Line] = []
        self.crypttab: list[Line] = []
        self.warnings: list[str] = []
        self.later_tools: list[str] = []  # Those that are needed, though no step runs them yet.
        self.filling: list[str] = []  # The partitions whose content is to grow with them.
        self._is_patient = is_patient
        self._claimed: dict[str, str] = {}

    def find(self, name: str) -> Device | None:
        """The device that a name will stand for, once the steps so far are done."""
        name = clean_path(name) if name.startswith("/") else name
        if name in self.aliases:
            return self.devices[self.aliases[name]]
        if (tagged := self._with_tag(name)) is not None:
            if len(tagged) > 1:
                paths = " and ".join(device.path for device in tagged)
                raise Failure(f"{name} could be {paths}; name the device in another way")
            return tagged[0] if tagged else None
        splits = [m.groups() for form in _PARTITION_SUFFIXES if (m := re.fullmatch(form, name))]
        for disk, number in splits:
            if disk in self.aliases and (name.endswith(f"-part{number}") or is_unstable(disk)):
                return self.devices.get(partition_path(self.aliases[disk], int(number)))
        if device := self.devices.get(self.machine.real_path(name)):
            return device
        if splits and name.endswith(f"-part{splits[0][1]}") and (whole := self.find(splits[0][0])):
            return self.devices.get(partition_path(whole.path, int(splits[0][1])))
        return None

    def _with_tag(self, name: str) -> list[Device] | None:
        """None if the name is no label or UUID. udev's links for those do not show the plan."""
        match = _TAG.fullmatch(name)
        tag = (match[1] or match[3]).lower() if match else ""
        if not match or tag not in ("label", "uuid", "partlabel", "partuuid"):
            return None
        value = re.sub(
            r"\\x([0-7][0-9a-f])", lambda m: chr(int(m[1], 16)), match[2] or match[4] or ""
        )
        wanted = value.lower() if tag.endswith("uuid") else value

        def value_of(device: Device) -> str | None:
            if tag.startswith("part"):
                return device.slot and (
                    device.slot.label if tag == "partlabel" else device.slot.guid
                )
            if not device.content or device.content.format == "linux_raid_member":
                return None
            return device.content.label if tag == "label" else device.content.uuid.lower()

        found = [device for device in self.devices.values() if value_of(device) == wanted]
        # The devices of one Btrfs share its label and UUID, and any of them will do.
        kinds = {d.content if d.content and d.content.format == "btrfs" else d.path for d in found}
        return found[:1] if len(kinds) == 1 else found

    def locate(self, key: str, name: str, optional: bool = False) -> Device | None:
        """The device of a setting. None if it is optional and absent.

        /dev/sdb may be another disk at the next boot, and a wipe takes a label away. So a setting
        that has been acted on keeps to the device that it meant then.
        """
        named, entry = self.find(name), self.memory.entries.get(key)
        device = named
        if entry and (is_unstable(name) or (not named and _TAG.fullmatch(name))):
            device = self._followed(entry, named, is_mount=key.startswith("mount ")) or named
        if device and named and device.path != named.path:
            self.warnings.append(f"{name} meant the device that is now {device.path}; that is used")
        if device is None:
            if self._is_patient or not optional:
                raise Missing(name, optional)
            self.warnings.append(f"there is no device {name}, so it is left out")
        return device

    def require(self, key: str, name: str) -> Device:
        device = self.locate(key, name)
        assert device
        return device

    def _followed(self, entry: Entry, named: Device | None, is_mount: bool) -> Device | None:
        known = {entry.new, *(entry.old if entry.stage == "planned" else ())}
        same = [d for d in self.devices.values() if known.intersection(identities(d.content))]
        serial = [d for d in self.devices.values() if entry.serial and d.serial == entry.serial]
        free = [device for device in same if is_mount or device.path not in self._claimed]
        for candidates in ([device for device in same if device in serial], free, serial):
            if candidates:
                return named if named in candidates else candidates[0]
        return None

    def claim(self, device: Device, name: str) -> None:
        """Two names may turn out to be one device, which only the machine can show."""
        if device.path in self._claimed:
            first = self._claimed[device.path]
            raise Failure(f"{first} and {name} are one device, {device.path}; keep one")
        self._claimed[device.path] = name

    def is_claimed(self, device: Device) -> bool:
        return device.path in self._claimed

    def has_begun(self, key: str) -> Entry | None:
        """The record of work that a kill, a power cut or a failure has left unfinished."""
        entry = self.memory.entries.get(key)
        return entry if entry and entry.stage != "done" else None

    def may_wipe(self, key: str, name: str, found: Sequence[str], serial: str) -> bool:
        """Whether a wipe that the settings ask for is still to come. `found` are identities."""
        if not {key, *found, serial_name(key, serial)}.isdisjoint(self.memory.wiped):
            return False
        begun = self.has_begun(key)
        if begun and begun.wipes and not set(found) <= set(begun.old):
            raise Failure(
                f"{name} no longer holds what it held when its wipe was planned, so it was not "
                "touched; if it may be erased, run `wipefs --all` on it"
            )
        return True

    def begin(self, key: str, device: Device, new: str, wipes: bool) -> tuple[Note, Note]:
        """Tie a setting to its device. Gives the notes for "making" and for "done"."""
        if not wipes and not self.has_begun(key) and not device.is_scratch:
            self._require_unnamed(device)
        entry = Entry("planned", new.lower(), identities(device.content), device.serial, wipes)
        return self.pin(key, entry)

    def _require_unnamed(self, device: Device) -> None:
        """Refuse a device that the image has a use for. Plain dm-crypt leaves no signature."""
        for name, file in self.machine.configured if self.is_unchanged(device) else ():
            if device in (self._with_tag(name) or ()) or device.path == self.machine.real_path(
                name
            ):
                raise Failure(
                    f"{device.path} shows no signature, but {file} names it, so it may hold data "
                    "and nothing was changed; remove that line, or allow a wipe in its settings"
                )

    def pin(self, key: str, entry: Entry) -> tuple[Note, Note]:
        begun = self.has_begun(key)
        is_resumed = begun is not None and begun.stage == "making" and begun.new == entry.new
        self.pins[key] = begun if begun and is_resumed else entry
        return (
            Note(key, msgspec.structs.replace(entry, stage="making")),
            Note(key, msgspec.structs.replace(entry, stage="done")),
        )

    def keep(self, key: str, identity: str, serial: str, wipes: bool = False) -> None:
        """Record that a device is right as it is. With `wipes`, its one wipe counts as used."""
        begun = self.has_begun(key)
        is_ours = begun is not None and begun.wipes and begun.new == identity.lower()
        self.pins[key] = Entry("done", identity.lower(), serial=serial, wipes=wipes or is_ours)

    def uuid_for(self, key: str) -> str:
        """Return a new UUID, or that of work which was cut off, so that its results are known."""
        begun = self.has_begun(key)
        return begun.new if begun and len(begun.new) == 36 else self.new_uuid()

    def reveal(
        self, action: str, what: str, commands: Sequence[Command], under: Iterable[Device]
    ) -> None:
        """Open an array or a volume that exists on the devices `under` it."""
        is_late = not all(map(self.is_unchanged, under))
        self.steps.append(Step(action, what, commands, reveals=True, needs_earlier_steps=is_late))

    def is_unchanged(self, device: Device) -> bool:
        """Whether the device is there now, as the plan will find it."""
        return self.machine.devices.get(device.path) == device

    def require_unused(self, device: Device, name: str) -> None:
        for each in (device, *self.partitions_of(device)):
            if each.use:
                part = "it" if each is device else f"its partition {each.path}"
                raise Failure(f"{name} was not touched, since {part} {each.use}")
        if (disk := self.devices.get(device.disk)) and disk.use:
            raise Failure(f"{name} was not touched, since its disk {disk.path} {disk.use}")

    def partitions_of(self, disk: Device) -> list[Device]:
        found = [device for device in self.devices.values() if device.disk == disk.path]
        return sorted(found, key=lambda device: device.slot.number if device.slot else 0)

    def wipe(self, device: Device, name: str) -> None:
        """Erase the device's signatures, and with them any partitions."""
        self.require_unused(device, name)
        if device.content and not device.content.is_blank:
            # Unless forced, wipefs leaves a table that is inside a partition, and still succeeds.
            force = ["--force"] if device.disk and device.content.table else []
            commands = [run("wipefs", "--all", "--quiet", *force, device.path)]
            what = f"{shown(name, device)}, which holds {device.content}"
            self.steps.append(Step("wipe", what, commands, destroys=True))
        for partition in self.partitions_of(device):
            del self.devices[partition.path]


def is_unstable(name: str) -> bool:
    """Whether the kernel hands out this name in the order in which devices appear."""
    return name.startswith("/") and not name.startswith(_STABLE_NAMES)


def shown(name: str, device: Device) -> str:
    return name if name == device.path else f"{name} ({device.path})"


def mismatch(name: str, finding: str, setting: str, is_set: bool) -> Failure:
    """Return the error for a device that differs. `setting` is the key that allows a wipe."""
    fix = f"set {setting} to erase it"
    if is_set:
        fix = "it has been wiped once already, and only `wipefs --all` by hand erases it again"
    return Failure(f"{name} {finding}, so nothing was changed; {fix}")
