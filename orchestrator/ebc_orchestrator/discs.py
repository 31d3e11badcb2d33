"""Mounting configuration discs by label, for providers, whose sandbox lets them mount nothing."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ebc_core import state
from ebc_core.runtime import entry, log, mounts, node, tools, udev
from ebc_core.runtime.block_devices import unescape
from ebc_core.runtime.errors import Failure, describe_error
from ebc_orchestrator.discover import Choice, discover

# blkid's name for a file system, and the types to try. Many UDF discs are also ISO 9660.
_MOUNT_TYPES = {"iso9660": "iso9660", "vfat": "vfat", "udf": "udf,iso9660"}
_OPTIONS = "ro,nosuid,nodev,noexec"
# Lima mounts its disc again with these, to run its scripts. But only a first mount's options count.
_LIMA_OPTIONS = "mode=0700,dmode=0700,overriderockperm"
# Hardened images cannot mount Azure's disc. Its providers know when they cannot do without it.
_DISPENSABLE = "rd_rdfe_"
_CD_ROM, _CHOSEN_DRIVE = "/media/cdrom", "/dev/early-boot-config-cdrom"
_FOR_ROOT_ONLY = f"{_OPTIONS},uid=0,mode=0500,dmode=0500,X-mount.mkdir"  # User data holds secrets.
_BLKID_FOUND_NOTHING = 2
_SCSI_OPTICAL_TYPES = ("4", "5")


class Volume(NamedTuple):
    device: str
    file_system: str
    label: str
    optical: bool


class Disc(NamedTuple):
    volume: Volume
    folder: str  # Its name in the folder of the discs.
    named: bool  # A provider names its label, so the run must not go on without it.


def main() -> None:
    entry.run(_command_line if entry.needs_click() else _mount_for_the_node)


def _command_line() -> None:
    import click

    from ebc_core.runtime import options

    click.command(help=mount_discs.__doc__)(options.root(options.common(_mount_for_the_node)))()


def _mount_for_the_node() -> None:
    mount_discs(Choice())


def mount_discs(choice: Choice, is_boot: bool = False) -> None:
    """Mount optical discs, and the labels that providers name, in /run/early-boot-config/media.

    Does nothing unless a provider's conditions look there. Under --root, only logs those labels.
    """
    if not (labels := labels_wanted(choice)) or state.exists("/run/systemd/container"):
        return
    if not node.is_live():
        log.info(f"nothing is mounted under --root; providers ask for: {', '.join(sorted(labels))}")
        return
    udev.settle()
    _mount_the_cd_rom()  # A disc keeps the options of its first mount.
    for disc in choose(_volumes(is_boot), labels):
        try:
            _mount(disc)
        except (Failure, OSError) as error:
            problem = f"cannot mount the disc '{disc.folder}' in {disc.volume.device}"
            if disc.folder.startswith(_DISPENSABLE):
                log.advise(f"{problem}, so only the service is read: {describe_error(error)}")
                continue
            if disc.named:
                raise Failure(f"{problem}; replace or detach it: {describe_error(error)}") from None
            log.advise(f"{problem}, which no provider names: {describe_error(error)}")


def labels_wanted(choice: Choice) -> set[str]:
    """Return the LABEL of each line `# ebc-when: file …/media/LABEL/…`. It may be a glob."""
    labels, prefix = set(), f"{state.MEDIA}/"
    with suppress(Failure):  # The gather reports each fault, and keeps a record for `status`.
        for provider in discover(choice):
            with suppress(Failure, OSError):
                for kind, argument in provider.header.conditions:
                    if kind == "file" and argument.startswith(prefix):
                        labels.add(argument.removeprefix(prefix).partition("/")[0])
    return labels


def choose(volumes: Iterable[Volume], labels: set[str]) -> list[Disc]:
    """Of volumes with one label, the last by device name is taken, as cloud-init does."""
    # A provider that looks in `*` means any optical disc, and not every FAT partition.
    names = [label for label in labels if not label.startswith(("*", "?", "["))]
    chosen: dict[str, Disc] = {}
    for volume in sorted(volumes, reverse=True):
        folder = _folder_name(volume)
        named = bool(volume.label) and any(fnmatch.fnmatchcase(folder, name) for name in names)
        if volume.file_system not in _MOUNT_TYPES:
            if named:  # Most likely a data disk, whose label is the same by chance.
                log.warn(
                    f"{volume.device} has the label '{folder}' but is not read: "
                    f"it holds {volume.file_system}, and not ISO 9660, vfat or UDF"
                )
        elif named or volume.optical:
            taken = chosen.setdefault(folder, Disc(volume, folder, named)).volume
            if taken != volume:
                log.warn(f"{volume.device} is not read: {taken.device} has the same label")
    return list(chosen.values())


def _folder_name(volume: Volume) -> str:
    """Return the name of the folder at which a volume is mounted.

    A label is anyone's text, and must stay one component of a path, which `*` matches.
    """
    label = volume.label.lower() or os.path.basename(volume.device)
    name = "".join(c if c.isprintable() and c not in "/%" else f"%{ord(c):02x}" for c in label)
    return re.sub(r"^\.", "%2e", name)


def _volumes(is_boot: bool) -> Iterator[Volume]:
    for name in os.listdir("/sys/class/block"):
        if node.sysfs(f"class/block/{name}/size") == "0" or name.startswith("fd"):
            continue  # An unused loop device, or a floppy drive, which is slow to probe.
        device = f"/dev/{name.replace('!', '/')}"
        found = _known_to_udev(name) if is_boot else None  # Later, a drive may have been rewritten.
        if found := _probe(device) if found is None else found:
            label = found.get("LABEL_ENC") or found.get("LABEL_FATBOOT_ENC", "")
            optical = node.sysfs(f"class/block/{name}/device/type") in _SCSI_OPTICAL_TYPES
            yield Volume(device, found.get("TYPE", ""), os.fsdecode(unescape(label)), optical)


def _known_to_udev(name: str) -> dict[str, str] | None:
    """Return what udev has just found on a device, or None if blkid may know more."""
    known = udev.properties(name)
    found = {key.removeprefix("ID_FS_"): known[key] for key in known if key.startswith("ID_FS_")}
    if found.get("TYPE") == "vfat" and "LABEL_ENC" not in found:
        return None  # It may have a label in its boot sector alone.
    return found if "TYPE" in found or "ID_PART_TABLE_TYPE" in known else None


def _probe(device: str) -> dict[str, str]:
    try:
        lines = tools.run("blkid", "-p", "-o", "udev", device, also_fine=_BLKID_FOUND_NOTHING)
    except Failure as failure:
        if not tools.find("blkid"):
            raise
        log.warn(f"cannot tell whether {device} is a configuration disc: {failure}")
        return {}
    return dict(re.findall(r"(?m)^ID_FS_(\w+)=(.*)$", lines))


def unmount_discs() -> None:
    """Unmount the discs. One may have been replaced, and its old mount would show old user data."""
    for point in mounts.at_or_below(state.MEDIA):
        tools.run("umount", "--lazy", point)
        with suppress(OSError):
            os.rmdir(point)
    if state.remove(state.CD_ROM_MOUNTED) and os.path.ismount(_CD_ROM):
        tools.run("umount", "--lazy", _CD_ROM)


def _mount_the_cd_rom() -> None:
    """Mount the disc that -vmware's udev rule has chosen, where Bottlerocket has it."""
    if not os.path.exists(_CHOSEN_DRIVE) or os.path.ismount(_CD_ROM):
        return
    state.mark(state.CD_ROM_MOUNTED)
    try:
        options = f"{_FOR_ROOT_ONLY},overriderockperm"  # UDF refuses this option.
        tools.run("mount", "-t", "iso9660", "-o", options, _CHOSEN_DRIVE, _CD_ROM)
    except Failure:
        try:
            tools.run("mount", "-t", "udf", "-o", _FOR_ROOT_ONLY, _CHOSEN_DRIVE, _CD_ROM)
        except Failure as failure:
            known = udev.properties(os.path.basename(os.path.realpath(_CHOSEN_DRIVE)))
            if not known.get("ID_FS_LABEL", "").startswith(_DISPENSABLE):
                raise Failure(f"cannot mount the CD-ROM; replace or detach it: {failure}") from None


def _mount(disc: Disc) -> None:
    device, point = disc.volume.device, f"{state.MEDIA}/{disc.folder}"
    if os.path.ismount(point):
        return
    # This folder keeps other users out. Mount options would also apply to the owner's later mounts.
    os.makedirs(state.MEDIA, 0o700, exist_ok=True)
    os.chmod(state.MEDIA, 0o700)
    os.makedirs(point, exist_ok=True)
    # The kernel refuses a second mount of a device with another type, or read-only beside writable.
    if elsewhere := next((each for each in mounts.table() if each.device() == device), None):
        source = ["--bind", elsewhere.point]
    else:
        source = ["-t", _MOUNT_TYPES[disc.volume.file_system], device]
    try:
        tools.run("mount", "-o", _OPTIONS, *source, point)
        if "iso9660" in source and os.path.exists(f"{point}/lima.env"):
            tools.run("umount", point)
            tools.run("mount", "-o", f"{_OPTIONS},{_LIMA_OPTIONS}", *source, point)
    except Failure:
        os.rmdir(point)
        raise
    log.info(f"mounted {device} at {point}")
