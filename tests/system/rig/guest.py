"""A QEMU guest with our packages installed.

By default it has no network device, and its DMI names no platform. A network device is a tap in a
private namespace, so the guest can never reach a metadata service.
"""

import itertools
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from support.node import wait_for
from system.rig.commands import run
from system.rig.rpms import NAME

# One processor: with two, QEMU 7.2's emulation can freeze when the kernel patches its own code, as
# it does to load a module. Switching kernel.sched_schedstats on and off under load shows it.
_MACHINE = "-accel tcg -machine pc -smp 1 -m 768 -nodefaults -nic none -display none -no-reboot"
_KERNEL_ARGS = "root=/dev/nvme0n1 rootwait rw console=ttyS0 loglevel=4 panic=-1"
# These would slow every boot, and no test needs them.
_MASKED = (
    *("getty.target", "timers.target", "e2scrub_reap.service", "ldconfig.service"),
    *("systemd-hwdb-update.service", "systemd-journal-catalog-update.service"),
    *("systemd-binfmt.service", "dev-hugepages.mount", "dev-mqueue.mount"),
    *("sys-kernel-debug.mount", "sys-kernel-tracing.mount", "sys-fs-fuse-connections.mount"),
)
_RSA_KEY = "etc/ssh/ssh_host_rsa_key"
_FILES = Path(__file__).with_name("guest-files")
_ENDING = re.compile(r"^rig: exit (\d+)\n\Z", re.MULTILINE)

# Among a guest's `files`: on a busy host, udev can take longer than systemd waits for a disk.
PATIENT = {"/etc/systemd/system.conf.d/rig.conf": "[Manager]\nDefaultDeviceTimeoutSec=900\n"}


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
    with #! is made executable. `disks` maps NAME to MiB, for a blank /dev/disk/by-id/virtio-NAME,
    or to the path of a raw image, which the guest may change. Between boots, `disks` can be edited.
    Until the first boot, `root` is a folder that a test may change further. Of the SSH host keys,
    it has only the RSA one.
    """

    def __init__(self, folder, base, repository, *subpackages, files=None, disks=None):
        self.folder, self.root = folder, folder / "root"
        self._base = base
        self.root_size = "2G"
        self._boots = itertools.count(1)
        run("cp", "--archive", "--reflink=auto", self._base / "root", self.root)
        shutil.copytree(_FILES, self.root, dirs_exist_ok=True)
        self.systemctl("enable", "rig.service")
        self.systemctl("mask", *_MASKED)
        # Under emulation, the search for an RSA key would take a third of the boot.
        run("ssh-keygen", "-q", "-t", "rsa", "-b", "2048", "-N", "", "-f", self.root / _RSA_KEY)
        repository.install(self.root, *(f"{NAME}-{name}" for name in subpackages))
        for name, content in (files or {}).items():
            self.write(name, content)
        self.disks = dict(disks or {})
        for name, size in self.disks.items():
            if isinstance(size, int):
                self.disks[name] = folder / f"disk-{name}.img"
                run("truncate", f"--size={size}M", self.disks[name])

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
        smbios=(),
        network=None,
        qemu_args=(),
        while_up=None,
        reboots=False,
        timeout=400,
    ):
        """Boot, run `script` with `sh -eu` after multi-user.target, and power off.

        The script must succeed. It may call the shell functions in `rig-functions`.
        `fw_cfg` maps keys to content. `cdroms` has an ISO's path, or None for an empty tray, for
        each drive. Another number for `machine` gives another DMI UUID.
        With `reboots` the guest must reboot by itself, which may cut the script short; that ends
        this boot, and the next call is the one that follows.

        `smbios` has values for QEMU's -smbios, such as "type=1,manufacturer=Acme,serial=7". Name a
        cloud only with its endpoint overridden. `network` is a Namespace: the guest gets a device
        for each of its taps. `while_up()` is called after the script and before the power-off.
        """
        folder = self.folder / f"boot-{next(self._boots)}"
        folder.mkdir()
        console, output = folder / "console", folder / "output"
        entries = {"opt/rig/script": f"{script}\n", **(fw_cfg or {})}
        entries |= {"opt/rig/stay": "yes"} if reboots else {}
        entries |= {"opt/rig/wait": "yes"} if while_up else {}
        command = [
            *(network.prefix if network else ()),
            *("qemu-system-x86_64", *_MACHINE.split()),
            *("-uuid", f"00000000-0000-4000-8000-{machine:012d}"),
            *("-kernel", self._base / "vmlinuz", "-append", f"{_KERNEL_ARGS} {kernel_args}"),
            *("-serial", f"file:{console}", "-serial", f"file:{output}"),
            *("-chardev", "stdio,id=host,signal=off", "-serial", "chardev:host"),
            *self._drives(cdroms),
            *qemu_args,
        ]
        for table in smbios:
            command += ["-smbios", table]
        for tap, mac in network.taps.items() if network else ():
            command += ["-netdev", f"tap,id={tap},ifname={tap},script=no,downscript=no"]
            command += ["-device", f"virtio-net-pci,netdev={tap},mac={mac},romfile="]
        for number, (key, content) in enumerate(entries.items()):
            (entry := folder / f"fw_cfg-{number}").write_bytes(_bytes(content))
            command += ["-fw_cfg", f"name={key},file={entry}"]
        try:
            _run_qemu(command, output, while_up, timeout)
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
            run("mkfs.ext4", "-q", "-d", self.root, image, self.root_size)
            shutil.rmtree(self.root)
        devices = [("nvme,serial=root", f"file={image},format=raw,cache=unsafe")]
        for name, disk in self.disks.items():
            devices.append((f"virtio-blk-pci,serial={name}", f"file={disk},format=raw"))
        for at, disc in enumerate(cdroms):
            device = f"ide-cd,bus=ide.{at // 2},unit={at % 2}"
            devices.append((device, f"media=cdrom,file={disc}" if disc else "media=cdrom"))
        for number, (device, drive) in enumerate(devices):
            yield from ("-drive", f"if=none,id=d{number},{drive}")
            yield from ("-device", f"{device},drive=d{number}")


def _run_qemu(command, output, while_up, timeout):
    """A guest that was told to wait powers off when a line arrives on its third serial port."""

    def script_has_ended():
        return qemu.poll() is not None or (output.exists() and _ENDING.search(_text(output)))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, command)), text=True, **pipes) as qemu:
        try:
            if while_up:
                wait_for(script_has_ended, timeout)
                if qemu.poll() is None and _ENDING.search(_text(output))[1] == "0":
                    while_up()
            _, errors = qemu.communicate("\n" if while_up else "", timeout)
        finally:
            qemu.kill()
    assert qemu.returncode == 0, errors


def vfat(path, label, files):
    """A raw image of `files`, with no partition table."""
    folder = _folder_beside(path, files)
    run("mkfs.vfat", "-C", "-n", label, path, 1024)
    run("mcopy", "-s", "-i", path, *folder.iterdir(), "::")
    return path


def iso(path, files, *flags):
    """A disc image of `files`. Without genisoimage `flags`, plain ISO 9660 with 8.3 names."""
    run("genisoimage", "-quiet", "-output", path, *flags, _folder_beside(path, files))
    return path


def _folder_beside(image, files):
    folder = image.with_suffix(".files")
    folder.mkdir()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_bytes(content))
    return folder


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def _text(path):
    """What a serial port received, without colours."""
    text = path.read_bytes().decode(errors="replace").replace("\r", "")
    return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)
