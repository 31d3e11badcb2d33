"""A running guest: starting it, showing its steps, and running scripts in it."""

import math
import os
import subprocess
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_publish.trial import image, network
from ebc_publish.trial.console import Console
from ebc_publish.trial.login import LOST, Login
from ebc_publish.trial.processes import Scratch
from ebc_publish.trial.qemu import Qemu, has_kvm

_POLL = 0.02
_GRACE = 10  # Seconds for which a guest whose boot is over may still answer for the first time.
_MOST_LOSSES = 3  # Of the connection, in one boot.


class Machine(NamedTuple):
    """The flags that describe the guest."""

    image: str
    offline: bool
    memory: int
    disk_size: int
    nvme: bool
    no_kvm: bool
    firmware: str | None
    kernel: str | None
    initrd: str | None
    append: str | None


class NoAnswer(Failure):
    """The guest cannot be asked. The message says why."""


class Guest:
    def __init__(self, stack: ExitStack, machine: Machine, discs: list[bytes]) -> None:
        kvm = has_kvm() and not machine.no_kvm
        qemu = Qemu(machine.memory, kvm)
        # A distribution may need more than QEMU's default processor. The BIOS writes to the serial
        # port only without graphics, and an image that has booted before notices another UUID.
        qemu.words += ["-cpu", "max", "-machine", "graphics=off", "-uuid", str(uuid.uuid4())]
        qemu.add("device", "virtio-rng-pci")
        how = _add_disks(stack, qemu, machine, discs)
        qemu.serial((console := Scratch(stack, is_large=True)).path)
        self.console, self._login = Console(console), Login(stack, qemu)
        sockets = [self._login.qemus_end, *network.add(stack, qemu, machine.offline)]
        self._complaints = Scratch(stack)
        streams: dict[str, Any] = dict.fromkeys(("stdout", "stderr"), self._complaints.file)
        inherited = [each.fileno() for each in sockets]
        self._qemu = stack.enter_context(
            qemu.start(stdin=subprocess.DEVNULL, pass_fds=inherited, **streams)
        )
        for each in sockets:
            each.close()
        self.boot_id: str | None = None
        self.started = time.monotonic()
        self._over_since: float | None = None
        speed = "KVM" if kvm else "no KVM, so slowly"
        self.show(f"booting a copy of {machine.image} with {how} and {speed}")

    def show(self, step: str) -> None:
        if log.level() not in ("error", "warn"):
            log.write(f"{time.monotonic() - self.started:6.1f} s  {step}")

    def wait_for_login(self, end: float, other_than: str | None = None) -> None:
        """Wait until the guest can be asked, in another boot than `other_than`."""
        while (boot_id := self._login.waiting_boot()) in (None, other_than):
            self._watch(end)
            if not self.boot_id:
                self._notice_that_nobody_listens()
        if self.boot_id not in (None, boot_id):
            self.show("the guest has rebooted")
        self.boot_id = boot_id

    def ask(self, script: Callable[[], str], end: float) -> str:
        """Return a script's output. If a reboot cuts it short, it is run again."""
        losses: list[str | None] = []
        while losses.count(self.boot_id) < _MOST_LOSSES:
            self.wait_for_login(end)
            with ExitStack() as stack:
                result, steps = Scratch(stack), Scratch(stack)
                streams = {"stdin": subprocess.DEVNULL, "stdout": result.file, "stderr": steps.file}
                if self._run(script(), False, end, steps, **streams) != LOST:
                    return result.news().decode(errors="replace")
            losses.append(self.boot_id)
        raise NoAnswer(f"SSH to the guest fails: {self._login.complaint()}")

    def run(self, script: str, tty: bool = False, **streams: Any) -> int:
        """Run a script for as long as it takes, in a guest that waits. Return its exit code."""
        return self._run(script, tty, math.inf, None, **streams)

    def _run(
        self, script: str, tty: bool, end: float, steps: Scratch | None, **streams: Any
    ) -> int:
        with self._login.start(script, tty, **streams) as ssh:
            while True:
                code = ssh.poll()
                for line in steps.news().decode(errors="replace").splitlines() if steps else ():
                    # These tell less than the console, which not every image writes to.
                    if not (self.console.has_steps and line.startswith("info: ")):
                        self.show(line.removeprefix("info: "))
                if code is not None:
                    return code if code >= 0 else 128 - code
                self._login.serve()
                if tty:  # The terminal is the shell's, and ssh must live to restore it.
                    time.sleep(_POLL)
                else:
                    self._watch(end)

    def _watch(self, end: float) -> None:
        """Let a moment pass, show the new steps, and raise NoAnswer if waiting is of no use."""
        time.sleep(_POLL)
        code = self._qemu.poll()
        for step in self.console.new_steps():
            self.show(step)
        if code:
            complaints = self._complaints.news().decode(errors="replace").strip()
            hint = "\nTo do without KVM, give --no-kvm." if "kvm" in complaints.lower() else ""
            raise Failure(f"QEMU has failed: {complaints or f'exit code {code}'}{hint}")
        if code is not None:
            raise NoAnswer("the guest has powered off")
        if self.console.dead_end:
            raise NoAnswer(self.console.dead_end)
        if time.monotonic() > end:
            raise NoAnswer(self._why_nobody_listens() or "the guest gave no verdict by --timeout")

    def _notice_that_nobody_listens(self) -> None:
        if reason := self._why_nobody_listens():
            self._over_since = self._over_since or time.monotonic()
            if time.monotonic() > self._over_since + _GRACE:
                raise NoAnswer(reason)

    def _why_nobody_listens(self) -> str | None:
        if self.boot_id:
            return None
        if self.console.verdict:
            return "the guest takes no login; that needs OpenSSH's server and systemd 252 or later"
        if self.console.has_login_prompt and not self.console.has_steps:
            return (
                "the guest has booted without early-boot-config; the image needs its packages, of "
                "version 0.3.0 or later and enabled, and OpenSSH's server"
            )
        return None


def _add_disks(stack: ExitStack, qemu: Qemu, machine: Machine, discs: list[bytes]) -> str:
    """Add the image's copy, the discs and what boots them. Return a name for the last."""
    overlay = image.copy(stack, machine.image, machine.disk_size << 30)
    device = "nvme,serial=root" if machine.nvme else "virtio-blk-pci"
    qemu.drive(f"{device},bootindex=1", file=overlay.path, format="qcow2", cache="unsafe")
    qemu.add("device", "virtio-scsi-pci")
    for disc in discs:
        qemu.drive("scsi-cd", file=Scratch(stack, disc).path, format="raw", media="cdrom")
    is_pc = qemu.architecture == "x86_64"
    if machine.firmware:
        is_uefi = machine.firmware == "uefi"
    else:
        is_uefi = not is_pc or not (
            machine.kernel or image.has_bios_code(stack, overlay, machine.image)
        )
    if is_uefi:
        image.add_uefi(stack, qemu)
    if not machine.kernel:
        return "UEFI" if is_uefi else "BIOS"
    root = "/dev/nvme0n1" if machine.nvme else "/dev/vda"
    initrd = machine.initrd and os.path.abspath(machine.initrd)
    qemu.kernel(os.path.abspath(machine.kernel), f"root={root} rw {machine.append or ''}", initrd)
    return machine.kernel
