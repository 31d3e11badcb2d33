"""Carrying out a plan's steps."""

import os
from collections.abc import Sequence
from contextlib import suppress

from ebc_apply.disks import keys, probing, steps
from ebc_apply.disks.model import Memory, partition_path
from ebc_apply.job import Action
from ebc_core import state
from ebc_core.runtime import block_devices, files, log, mounts, node, selinux, tools
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.runtime.retry import Unreachable, retry
from ebc_core.sections.storage_model import MIB, to_bytes

_MOUNT_SECONDS = "60"  # A file server that does not answer must not hold up the boot for long.


def perform(plan: Sequence[steps.Step], memory: Memory) -> list[Action]:
    done = []
    for step in plan:
        if step.action:
            log.info(" ".join(step.listed()))
        try:
            for command in step.commands:
                _perform(command, memory)
        except (Failure, OSError) as error:
            message = f"{step.action or 'prepare'} {step.what}: {describe_error(error)}"
            if not step.optional:
                raise Failure(message) from None
            log.advise(f"{message}; it is optional, so the boot goes on")
        else:
            done += [step.listed()] if step.action else []
    return done


def _perform(command: steps.Command, memory: Memory) -> None:
    match command:
        case steps.Run(arguments, stdin):
            tools.run(*arguments, stdin=stdin)
        case steps.Note(key, entry):
            memory.note(key, entry)
            state.write_struct(state.DISKS, memory)
        case steps.TellKernel(disk, number, is_deleted):
            probing.settle()
            if not is_deleted or os.path.exists(partition_path(disk, number)):
                tools.run("partx", "--delete" if is_deleted else "--update", f"--nr={number}", disk)
        case steps.Await(path):
            _await(path)
        case steps.ZeroEnds(path):
            _zero_ends(path)
        case steps.StoreKey(key_to_store, path):
            keys.store(key_to_store, path)
        case steps.StoreSecret(path, text):
            files.write(path, text.encode(), 0o600)
            selinux.relabel([os.path.dirname(path), path])
        case steps.RemoveKey(path):
            files.remove(path)
        case steps.MountAt():
            _mount(command)
        case steps.MakeSwapFile():
            _make_swap_file(command)


def _await(path: str) -> None:
    def attempt() -> None:
        if not os.path.exists(path):
            raise Unreachable("it has not appeared")

    probing.settle()
    retry(attempt, path, Deadline(min(node.timeout(), block_devices.LONGEST_WAIT)))


def _zero_ends(path: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_EXCL), "wb") as device:
        size = device.seek(0, os.SEEK_END)
        for start in (0, max(0, size - block_devices.END)):
            device.seek(start)
            device.write(bytes(min(size, block_devices.END)))
        device.flush()
        os.fsync(device.fileno())


def _mount(mount: steps.MountAt) -> None:
    if mount.point in mounts.points():
        return  # systemd has acted on the new line of /etc/fstab.
    files.make_directory(mount.point)
    if os.listdir(mount.point):
        log.advise(f"the mount hides what the image has in {mount.point}")
    # With nofail, mount reports success for a device that is not there.
    words = [word for word in ",".join(mount.options).split(",") if word not in ("", "nofail")]
    try:
        tools.run(
            *("timeout", _MOUNT_SECONDS, "mount", f"--types={mount.format}"),
            *(f"--options={','.join(words) or 'defaults'}", "--", mount.source, mount.point),
        )
    except Failure as failure:
        if mount.point in mounts.points():
            return
        reason = str(failure).partition("): ")[2] or f"no answer in {_MOUNT_SECONDS} s"
        raise Failure(reason) from None
    if mount.is_new:
        selinux.relabel([mount.point])


def _make_swap_file(wanted: steps.MakeSwapFile) -> None:
    """Make a swap file. It gets its name last, so a file of that name is never half made."""
    if missing := [point for point in wanted.under if point not in mounts.points()]:
        raise Failure(f"{missing[0]} is not mounted")
    if (found := probing.file_format(wanted.path)) is not None:
        if found != "swap":
            raise Failure("the file holds no swap area, so it was not touched")
        return
    folder, name = os.path.split(wanted.path)
    files.make_directory(folder)
    files.remove(wanted.path)  # Only what a killed run has left.
    size = to_bytes(wanted.swap.size or "8G")
    if wanted.swap.size_of_memory:
        space = os.statvfs(folder)
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        size = min(size, memory, space.f_bavail * space.f_frsize // 4)
    temporary = os.path.join(folder, files.temporary_name(name))
    os.close(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    try:
        with suppress(Failure):  # Btrfs needs copy-on-write turned off. Others refuse the flag.
            tools.run("chattr", "+C", temporary)
        tools.run("fallocate", f"--length={size // MIB * MIB}", temporary)
        tools.run("mkswap", temporary)
    except Failure:
        os.unlink(temporary)
        raise
    os.rename(temporary, wanted.path)
    files.sync_directory(folder)
    selinux.relabel([wanted.path])
