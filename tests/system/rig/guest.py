"""A QEMU guest with the RPMs installed.

It has no network device, and its DMI names no platform, so it can reach no metadata service.
"""

import itertools
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from system.rig.commands import run
from system.rig.rpms import NAME

# One processor: with two, QEMU 7.2's emulation can freeze when the kernel patches its own code, as
# it does to load a module. Switching kernel.sched_schedstats on and off under load shows it.
_MACHINE = "-accel tcg -machine pc -smp 1 -m 768 -nodefaults -nic none -display none -no-reboot"
_KERNEL_ARGS = "root=/dev/nvme0n1 rootwait rw console=ttyS0 loglevel=4 panic=-1"
_FILES = Path(__file__).with_name("guest-files")
_ENDING = re.compile(r"^rig: exit (\d+)\n\Z", re.MULTILINE)


class Boot(NamedTuple):
    output: str  # The script's stdout and stderr.
    console: str

    def section(self, name):
        """What the script printed after `section NAME`, up to the next section."""
        parts = re.split(r"(?m)^rig: section (.*)\n", self.output)
        return dict(zip(parts[1::2], parts[2::2], strict=True))[name].strip()


class Guest:
    """A machine whose disks last from one `boot` to the next.

    `subpackages` are names such as "qemu". `files` maps a path to its content; one that starts
    with #! is made executable. `disks` maps NAME to MiB, for a blank /dev/disk/by-id/virtio-NAME.
    Until the first boot, `root` is a folder that a test may change further.
    """

    def __init__(self, folder, base, repository, *subpackages, files=None, disks=None):
        self.folder, self.root = folder, folder / "root"
        self._base = base
        self._boots = itertools.count(1)
        run("cp", "--archive", "--reflink=auto", self._base / "root", self.root)
        shutil.copytree(_FILES, self.root, dirs_exist_ok=True)
        self.systemctl("enable", "rig.service")
        self.systemctl("mask", "getty.target", "timers.target", "e2scrub_reap.service")
        repository.dnf(self.root, "install", *(f"{NAME}-{name}" for name in subpackages))
        for name, content in (files or {}).items():
            self.write(name, content)
        self.disks = {name: folder / f"disk-{name}.img" for name in disks or {}}
        for name, image in self.disks.items():
            run("truncate", f"--size={disks[name]}M", image)

    def write(self, name, content):
        path = self.root / name.lstrip("/")
        assert self.root.is_dir(), "after the first boot, change files with a script"
        assert path.resolve().is_relative_to(self.root.resolve()), f"{name} leaves the guest"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data := _bytes(content))
        path.chmod(0o755 if data.startswith(b"#!") else 0o644)

    def systemctl(self, *arguments):
        """Enable or mask units, before the first boot."""
        run("systemctl", "--root", self.root, *arguments)

    def boot(
        self,
        script="",
        *,
        fw_cfg=None,
        cdroms=(),
        kernel_args="",
        machine=1,
        reboots=False,
        timeout=400,
    ):
        """Boot, run `script` with `sh -eu` after multi-user.target, and power off.

        The script must succeed. `fw_cfg` maps keys to content. `cdroms` has an ISO's path, or None
        for an empty tray, for each drive. Another number for `machine` gives another DMI UUID.
        With `reboots` the guest must reboot by itself, which may cut the script short; that ends
        this boot, and the next call is the one that follows.
        """
        folder = self.folder / f"boot-{next(self._boots)}"
        folder.mkdir()
        console, output = folder / "console", folder / "output"
        entries = {"opt/rig/script": f"{script}\n", **(fw_cfg or {})}
        entries |= {"opt/rig/stay": "yes"} if reboots else {}
        command = [
            *("qemu-system-x86_64", *_MACHINE.split()),
            *("-uuid", f"00000000-0000-4000-8000-{machine:012d}"),
            *("-kernel", self._base / "vmlinuz", "-append", f"{_KERNEL_ARGS} {kernel_args}"),
            *("-serial", f"file:{console}", "-serial", f"file:{output}"),
            *self._drives(cdroms),
        ]
        for number, (key, content) in enumerate(entries.items()):
            (entry := folder / f"fw_cfg-{number}").write_bytes(_bytes(content))
            command += ["-fw_cfg", f"name={key},file={entry}"]
        try:
            run(*command, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the guest hung:\n{_text(console)}\n{_text(output)}") from None
        boot = Boot(_ENDING.sub("", _text(output)), _text(console))
        ending, story = _ENDING.search(_text(output)), f"{boot.console}\n{boot.output}"
        assert ending[1] == "0" if ending else reboots, f"the script failed:\n{story}"
        assert ("reboot: Restarting system" if reboots else "reboot: Power down") in story, story
        return boot

    def _drives(self, cdroms):
        image = self.folder / "root.img"
        if not image.exists():
            run("mkfs.ext4", "-q", "-d", self.root, image, "1G")
            shutil.rmtree(self.root)
        devices = [("nvme,serial=root", f"file={image},format=raw,cache=unsafe")]
        for name, disk in self.disks.items():
            devices.append((f"virtio-blk-pci,serial={name}", f"file={disk},format=raw"))
        for disc in cdroms:
            devices.append(("ide-cd", f"media=cdrom,file={disc}" if disc else "media=cdrom"))
        for number, (device, drive) in enumerate(devices):
            yield from ("-drive", f"if=none,id=d{number},{drive}")
            yield from ("-device", f"{device},drive=d{number}")


def iso(path, files, *flags):
    """A disc image of `files`. Without genisoimage `flags`, plain ISO 9660 with 8.3 names."""
    folder = path.with_suffix(".files")
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(_bytes(content))
    run("genisoimage", "-quiet", "-output", path, *flags, folder)
    return path


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def _text(path):
    """What a serial port received, without colours."""
    text = path.read_bytes().decode(errors="replace").replace("\r", "")
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)
