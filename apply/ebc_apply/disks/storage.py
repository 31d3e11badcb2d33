"""Everything but the root's growth: wait for the devices, plan, and carry the plan out."""

import os
import re
import time
import uuid
from collections.abc import Callable, Mapping, Sequence

from ebc_apply.disks import (
    bare_points,
    execute,
    filling,
    growth,
    keys,
    planner,
    probing,
    scratch,
    tab_files,
)
from ebc_apply.disks.draft import Draft, Missing
from ebc_apply.disks.model import Key, Machine, Memory
from ebc_apply.disks.planner import Plan
from ebc_apply.disks.tab_files import CRYPTTAB, FSTAB, Line
from ebc_apply.job import Action
from ebc_core import state
from ebc_core.runtime import block_devices, files, log, node, plain_files, selinux, systemd, tools
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.runtime.retry import heartbeat
from ebc_core.schema.provision import Provision
from ebc_core.sections.storage_model import is_device
from ebc_core.state import expected_mounts

_WAIT_FOR_OPTIONAL = 5.0
_PAUSE = 0.5
# What is left once `mount_secrets` has taken those for which the mount's helper reads a file.
_SECRET = re.compile(r"://[^\s/]*:[^\s/]*@|[ ,](?:pass|passwd|password2?|secret|token)=[^,]")


def apply(storage: Provision, dry_run: bool, grow_root: Callable[[], list[Action]]) -> list[Action]:
    """The root grows after the partitions are made, so that it cannot take their space."""
    secrets = {name: keys.obtain(name, luks, storage.fetch) for name, luks in storage.luks.items()}
    memory = state.read_struct(state.DISKS, Memory) or Memory()
    plan, actions = _plan(storage, secrets, memory, dry_run), []
    # What a closed volume holds decides the rest, so it is opened, and the plan is made again.
    for _ in range(len(storage.raid) + len(storage.luks)):
        if dry_run or not (opening := [n for n, step in enumerate(plan.making) if step.reveals]):
            break
        if plan.making[opening[0]].needs_earlier_steps:
            _pin(plan, memory)
            actions += execute.perform(plan.making[: opening[0]], memory)
        actions += execute.perform([plan.making[opening[0]]], memory)
        plan = _plan(storage, secrets, memory, dry_run)
    if not dry_run and any(step.reveals for step in plan.making):
        raise Failure("an array or a volume did not stay open; see the kernel's log")
    for warning in dict.fromkeys(plan.warnings):
        log.warn(warning)
    if dry_run:
        actions += [step.listed() for step in plan.making if step.action]
    else:
        _pin(plan, memory)
        actions += execute.perform(plan.making, memory)
    by_device = [name for name in storage.grow_partitions if is_device(name)]
    for name in by_device:  # One of these may hold the root.
        actions += growth.grow_partition(name, dry_run)
    actions += grow_root()
    written = _write_lines(CRYPTTAB, plan.crypttab, dry_run) + _write_lines(
        FSTAB, plan.fstab, dry_run
    )
    if dry_run:
        actions += written + [step.listed() for step in plan.mounting if step.action]
    else:
        if written and systemd.is_running():
            systemd.run("daemon-reload")
        actions += written + execute.perform(plan.mounting, memory)
    for name in storage.grow_partitions:
        if name not in by_device:
            actions += growth.grow_partition(name, dry_run)
    if not dry_run:
        _protect_mount_points(storage)
    return actions + filling.grow(plan.volumes, dry_run)


def catch_up(storage: Provision, scratch_disks: Sequence[str] = ()) -> list[Action]:
    """At a later boot, make blank scratch disks again, and grow what is on an enlarged disk."""
    memory, machine = state.read_struct(state.DISKS, Memory) or Memory(), probing.machine({})
    planner.spend_cloud_inits_wipes(machine, memory)
    if memory.wiped:
        state.write_struct(state.DISKS, memory)
    draft = Draft(machine, memory, str, False)
    transient, actions = scratch.part_of(storage, draft, scratch_disks), []
    try:
        if _needs_work(transient):
            actions += apply(transient, False, list)
            machine = probing.machine({})
    except (Failure, OSError) as error:
        log.warn(f"the scratch disk is not made again: {describe_error(error)}")
    _protect_mount_points(storage)
    steps, volumes = planner.plan_growth(storage, machine, memory)
    actions += execute.perform(steps, memory)
    for name in storage.grow_partitions:
        actions += growth.grow_partition(name, False)
    return actions + filling.grow(volumes, False)


def _needs_work(transient: Provision) -> bool:
    """Tell whether these settings are not in force. Lines that cloud-init wrote serve as well."""
    if not any((transient.filesystems, transient.luks, transient.mounts, transient.swap)):
        return False
    with log.errors_only():
        planned = apply(transient, True, list)
    has_our_lines = tab_files.OURS in (plain_files.read(FSTAB) or "")
    return any(has_our_lines or each.what not in (FSTAB, CRYPTTAB) for each in planned)


def _protect_mount_points(storage: Provision) -> None:
    given = {x.mount: x.optional for x in storage.filesystems.values() if isinstance(x.mount, str)}
    given |= {point: x.optional for point, x in storage.mounts.items() if x.format != "tmpfs"}
    expected = expected_mounts.among(given)
    for point in map(os.path.realpath, given):
        bare_points.protect(point, point in expected)


def _plan(storage: Provision, secrets: Mapping[str, Key], memory: Memory, dry_run: bool) -> Plan:
    """A dry run waits for no device."""
    required = Deadline(0 if dry_run else min(node.timeout(), block_devices.LONGEST_WAIT))
    optional = Deadline(min(required.seconds, _WAIT_FOR_OPTIONAL))
    sources = [*storage.swap, *(mount.device for mount in storage.mounts.values())]
    makes = storage.disks or storage.raid or storage.luks or storage.filesystems
    status = "probing the disks"
    with heartbeat(lambda: status):
        while True:
            machine = probing.machine(secrets, bool(makes) or any(map(is_device, sources)))
            try:
                is_patient = optional.remaining() > 0
                plan = planner.plan(storage, machine, memory, lambda: str(uuid.uuid4()), is_patient)
                break
            except Missing as missing:
                if not missing.optional and not required.remaining():
                    raise _not_found(missing, machine, required.seconds) from None
                status = f"waiting: {missing}"
            time.sleep(_PAUSE)
    if absent := sorted({tool for tool in plan.tools if not tools.find(tool)}):
        raise Failure(f"the image lacks {', '.join(absent)}, so no disk was touched; install that")
    return plan


def _not_found(missing: Missing, machine: Machine, seconds: float) -> Failure:
    disks = [
        f"{device.path} ({device.serial})" if device.serial else device.path
        for device in machine.devices.values()
        if not device.disk
    ]
    waited = f" after {seconds:g} s" if seconds else ""
    return Failure(
        f"{missing}{waited}, so no disk was touched; attach it, or correct its name. "
        f"This machine has: {', '.join(disks[:30]) or 'no disks'}"
    )


def _pin(plan: Plan, memory: Memory) -> None:
    """Every setting is tied to its device before the first write to any of them."""
    for key, entry in plan.pins.items():
        memory.note(key, entry)
    if plan.pins or memory.wiped:
        state.write_struct(state.DISKS, memory)


def _write_lines(name: str, lines: Sequence[Line], dry_run: bool) -> list[Action]:
    if not lines:
        return []
    path, old, mode = os.path.realpath(name), None, 0o644 if name == FSTAB else 0o600
    if os.path.exists(path):
        with open(path, "rb") as file:
            old, mode = os.fsdecode(file.read()), os.fstat(file.fileno()).st_mode & 0o777
    if (new := tab_files.with_lines(name, old or "", lines)) == old:
        return []
    if not dry_run:
        has_secret = any(_SECRET.search(line.text) for line in lines)
        files.write(path, os.fsencode(new), 0o600 if has_secret else mode)
        selinux.relabel([path])
    return [Action("create" if old is None else "replace", name)]
