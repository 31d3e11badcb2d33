"""The throw-away copy of an image, and the firmware that boots it."""

import glob
import json
import os
import subprocess
from contextlib import ExitStack

from ebc_core.runtime.errors import Failure
from ebc_publish.trial import processes
from ebc_publish.trial.processes import Scratch
from ebc_publish.trial.qemu import Qemu

_ARCHIVES = (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh", b"PK\3\4")
_BOOT_CODE = 440  # Bytes at the start of a disk.
_FIRMWARE_FOLDERS = ("/etc/qemu/firmware", "/usr/share/qemu/firmware")


def copy(stack: ExitStack, image: str, least_size: int) -> Scratch:
    """Return a qcow2 that takes all writes, and only reads from the image."""
    path = os.path.abspath(image)  # QEMU takes `a:b` for a protocol.
    with open(path, "rb") as file:
        if not (start := file.read(8)) or start.startswith(_ARCHIVES):
            raise Failure(f"{image} is {'compressed; unpack it first' if start else 'empty'}")
    found = json.loads(_qemu_img("info", "--output=json", path))
    size = max(found["virtual-size"], least_size)
    overlay = Scratch(stack, is_large=True)
    _qemu_img("create", "-f", "qcow2", "-F", found["format"], "-b", path, overlay.path, str(size))
    return overlay


def has_bios_code(stack: ExitStack, overlay: Scratch, image: str) -> bool:
    """Tell whether the first sector has code for a BIOS to start."""
    first = Scratch(stack)
    _qemu_img("dd", "-f", "qcow2", "bs=512", "count=1", f"if={overlay.path}", f"of={first.path}")
    if not (sector := first.news()).endswith(b"\x55\xaa"):
        raise Failure(
            f"{image} has no partition table, so it cannot boot by itself; "
            "for a bare file system, give --kernel"
        )
    return any(sector[:_BOOT_CODE])


def add_uefi(stack: ExitStack, qemu: Qemu) -> None:
    """Add the first firmware without Secure Boot that the distribution describes."""
    paths = [path for each in _FIRMWARE_FOLDERS for path in sorted(glob.glob(f"{each}/*.json"))]
    for path in filter(os.path.getsize, paths):
        with open(path, "rb") as file:
            found = json.load(file)
        mapping = found["mapping"]
        if (
            "uefi" in found["interface-types"]
            and "nvram-template" in mapping
            and any(each["architecture"] == qemu.architecture for each in found["targets"])
            and {"enrolled-keys", "requires-smm"}.isdisjoint(found["features"])
        ):
            code, template = mapping["executable"], mapping["nvram-template"]
            with open(template["filename"], "rb") as file:
                variables = Scratch(stack, file.read())
            qemu.add("drive", "if=pflash,readonly=on", file=code["filename"], format=code["format"])
            qemu.add("drive", "if=pflash", file=variables.path, format=template["format"])
            return
    package = "ovmf or edk2-ovmf" if qemu.architecture == "x86_64" else "qemu-efi-aarch64"
    raise Failure(f"this image boots with UEFI, which QEMU lacks; install the package {package}")


def _qemu_img(*arguments: str) -> str:
    command = [processes.program("qemu-img", "qemu-utils or qemu-img"), *arguments]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with processes.running(command, encoding="utf-8", errors="replace", **pipes) as process:
        result, complaint = process.communicate()
    if process.returncode:
        raise Failure(complaint.strip() or "qemu-img has failed")
    return str(result)
