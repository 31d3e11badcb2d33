"""A disk that boots by itself, made out of plain files and with no loop device."""

import subprocess

from system.rig import cache
from system.rig.commands import run

_ARGUMENTS = "root=/dev/nvme0n1p2 rootwait rw console=ttyS0 loglevel=4"
_TABLE = "label: dos\nstart=1MiB, size=64MiB, type=ef, bootable\nstart=65MiB, type=83\n"


def bootable(disk, file_system, kernel, firmware):
    """Write a raw disk with syslinux for "bios", or with systemd-boot for "uefi"."""
    loaders = cache.unpacked("syslinux", "syslinux-common", "systemd-boot-efi")
    boot, files = disk.with_suffix(".fat"), disk.with_suffix(".files")
    contents = {"vmlinuz": kernel.read_bytes()}
    if firmware == "bios":
        contents["syslinux.cfg"] = f"default vmlinuz {_ARGUMENTS}\n".encode()
    else:
        loader = loaders / "usr/lib/systemd/boot/efi/systemd-bootx64.efi"
        contents["EFI/BOOT/BOOTX64.EFI"] = loader.read_bytes()
        contents["loader/entries/a.conf"] = f"linux /vmlinuz\noptions {_ARGUMENTS}\n".encode()
    for name, content in contents.items():
        (files / name).parent.mkdir(parents=True, exist_ok=True)
        (files / name).write_bytes(content)
    run("mkfs.vfat", "-C", "-h", 2048, boot, 65536)
    run("mcopy", "-s", "-i", boot, *files.iterdir(), "::")
    run("truncate", f"--size={(65 << 20) + file_system.stat().st_size}", disk)
    subprocess.run(["sfdisk", "-q", disk], input=_TABLE, text=True, check=True)
    parts = {1: boot, 65: file_system}
    if firmware == "bios":
        run(loaders / "usr/bin/syslinux", "--install", boot)
        parts[0] = loaders / "usr/lib/syslinux/mbr/mbr.bin"
    for mebibytes, part in parts.items():
        run("dd", f"if={part}", f"of={disk}", "bs=1M", f"seek={mebibytes}", "conv=notrunc,sparse")
    boot.unlink()
    return disk
