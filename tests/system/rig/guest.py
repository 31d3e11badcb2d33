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

from ebc_publish.trial.qemu import Qemu
from support.node import wait_for
from system.rig.commands import run
from system.rig.rpms import NAME

_KERNEL_ARGS = "root=/dev/nvme0n1 rootwait rw loglevel=4 panic=-1"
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
        qemu = Qemu(memory=768, kvm=False, machine="pc")
        qemu.words += ["-no-reboot", "-uuid", f"00000000-0000-4000-8000-{machine:012d}"]
        qemu.kernel(self._base / "vmlinuz", f"{_KERNEL_ARGS} {kernel_args}")
        qemu.serial(console)
        qemu.serial(output)
        qemu.words += ["-chardev", "stdio,id=host,signal=off", "-serial", "chardev:host"]
        self._add_drives(qemu, cdroms)
        qemu.words += qemu_args
        for table in smbios:
            qemu.add("smbios", table)
        for tap, mac in network.taps.items() if network else ():
            qemu.add("netdev", "tap,script=no,downscript=no", id=tap, ifname=tap)
            qemu.add("device", "virtio-net-pci,romfile=", netdev=tap, mac=mac)
        for number, (key, content) in enumerate(entries.items()):
            (entry := folder / f"fw_cfg-{number}").write_bytes(_bytes(content))
            qemu.add("fw_cfg", name=key, file=entry)
        try:
            _run_qemu(qemu, network.prefix if network else (), output, while_up, timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"the guest hung:\n{_text(console)}\n{_text(output)}") from None
        boot = Boot(_ENDING.sub("", _text(output)), _text(console))
        ending, story = _ENDING.search(_text(output)), f"{boot.console}\n{boot.output}"
        assert ending[1] == "0" if ending else reboots, f"the script failed:\n{story}"
        assert ("reboot: Restarting system" if reboots else "reboot: Power down") in story, story
        return boot

    def image(self):
        """Return the root disk, a bare file system. The first call makes it out of `root`."""
        image = self.folder / "root.img"
        if not image.exists():
            run("mkfs.ext4", "-q", "-d", self.root, image, self.root_size)
            shutil.rmtree(self.root)
        return image

    def _add_drives(self, qemu, cdroms):
        qemu.drive("nvme,serial=root", file=self.image(), format="raw", cache="unsafe")
        for name, disk in self.disks.items():
            qemu.drive(f"virtio-blk-pci,serial={name}", file=disk, format="raw")
        for at, disc in enumerate(cdroms):
            tray = {"file": disc} if disc else {}
            qemu.drive(f"ide-cd,bus=ide.{at // 2},unit={at % 2}", media="cdrom", **tray)


def _run_qemu(machine, prefix, output, while_up, timeout):
    """A guest that was told to wait powers off when a line arrives on its third serial port."""

    def script_has_ended():
        return qemu.poll() is not None or (output.exists() and _ENDING.search(_text(output)))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with machine.start(prefix, text=True, **pipes) as qemu:
        if while_up:
            wait_for(script_has_ended, timeout)
            if qemu.poll() is None and _ENDING.search(_text(output))[1] == "0":
                while_up()
        _, errors = qemu.communicate("\n" if while_up else "", timeout)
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
