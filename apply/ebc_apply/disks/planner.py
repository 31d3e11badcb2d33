"""From the settings and a probed machine to the whole plan. Nothing here writes or runs a tool."""

import posixpath
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from ebc_apply.disks import filesystems, filling, luks, mounting, partitions, raid, scratch
from ebc_apply.disks.draft import Draft
from ebc_apply.disks.model import Entry, Machine, Memory, identities
from ebc_apply.disks.steps import MakeSwapFile, MountAt, Run, Step, TellKernel
from ebc_apply.disks.tab_files import Line
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision
from ebc_core.sections.storage import mount_points
from ebc_core.sections.storage_model import Mount, Swap

_TOOLS = {TellKernel: ["partx"], MountAt: ["mount"], MakeSwapFile: ["fallocate", "mkswap"]}


class Plan(NamedTuple):
    pins: dict[str, Entry]
    making: list[Step]
    crypttab: list[Line]
    fstab: list[Line]
    mounting: list[Step]
    warnings: list[str]
    tools: list[str]
    volumes: filling.Volumes


def plan(
    storage: Provision,
    machine: Machine,
    memory: Memory,
    new_uuid: Callable[[], str],
    is_patient: bool = False,
) -> Plan:
    """Raises Missing for a device that may still appear, and Failure for any other obstacle."""
    spend_cloud_inits_wipes(machine, memory)
    draft = Draft(machine, memory, new_uuid, is_patient)
    transient = scratch.part_of(storage, draft)
    for name, disk in storage.disks.items():
        partitions.plan(draft, name, disk)
    for name, array in storage.raid.items():
        raid.plan(draft, name, array)
    for name, volume in storage.luks.items():
        luks.plan(draft, name, volume)
    # One that may take any partition must leave those that others name.
    in_order = sorted(storage.filesystems.items(), key=lambda entry: bool(entry[1].partition))
    devices = {name: filesystems.plan(draft, name, wanted) for name, wanted in in_order}
    making, draft.steps = draft.steps, []

    mounts, swaps = [], []
    for name, wanted in storage.filesystems.items():
        if (device := devices[name]) is None:
            continue
        source, options = mounting.lasting_name(name, device), wanted.mount_options
        if isinstance(wanted.mount, str):
            mount = Mount(device=name, format=wanted.format, options=options)
            mounts.append(mounting.Wanted(_real(machine, wanted.mount), mount, device, source))
        elif wanted.format == "swap" and wanted.mount is not False:
            swaps.append((name, Swap(options=options), device, source))
    for point, mount in storage.mounts.items():
        found = mounting.find(draft, f"mount {point}", mount.device, mount.optional)
        mounts.append(mounting.Wanted(_real(machine, point), mount, *found))
    for each in sorted(mounts, key=mounting.Wanted.order):
        is_scratch = (
            each.mount.device in transient.filesystems or each.mount in transient.mounts.values()
        )
        mounting.plan_mount(draft, each, is_scratch)
    points = [_real(machine, point) for point in mount_points(storage)]
    for entry in swaps:
        mounting.plan_swap(draft, *entry, points, entry[0] in transient.filesystems)
    for name, swap in storage.swap.items():
        area, source = mounting.find(draft, f"mount swap {name}", name, swap.optional)
        if area is None or all(area.path != entry[2].path for entry in swaps):
            mounting.plan_swap(draft, name, swap, area, source, points, name in transient.swap)

    tools = _tools([*making, *draft.steps]) + draft.later_tools
    warnings = list(draft.warnings)
    volumes = filling.find(storage, draft)
    return Plan(
        draft.pins, making, draft.crypttab, draft.fstab, draft.steps, warnings, tools, volumes
    )


def plan_growth(
    storage: Provision, machine: Machine, memory: Memory
) -> tuple[list[Step], filling.Volumes]:
    """Plan only what grows. A disk that is missing, or no longer as its settings say, is left."""
    draft = Draft(machine, memory, str, is_patient=False)
    for name, disk in storage.disks.items():
        with suppress(Failure):
            partitions.plan_growth(draft, name, disk)
    return draft.steps, filling.find(storage, draft)


def spend_cloud_inits_wipes(machine: Machine, memory: Memory) -> None:
    """Count what the disks hold as wiped once, if cloud-init has acted on the same user data."""
    if machine.was_set_up_by_cloud_init and not memory.entries:
        found = (name for device in machine.devices.values() for name in identities(device.content))
        memory.wiped += sorted(set(found).difference(memory.wiped))


def _real(machine: Machine, point: str) -> str:
    return posixpath.normpath(machine.real_path(point))


def _tools(steps: list[Step]) -> list[str]:
    commands = [command for step in steps if not step.optional for command in step.commands]
    return [
        tool
        for command in commands
        for tool in (
            command.arguments[:1] if isinstance(command, Run) else _TOOLS.get(type(command), ())
        )
    ]
