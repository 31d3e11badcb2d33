"""QEMU's command line. The system tests' guests are made with it too."""

import os
import platform
import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from ebc_core.runtime.errors import Failure
from ebc_publish.trial import processes

# For each architecture, its usual machine and the kernel's name for its first serial port.
_MACHINES = {"x86_64": ("q35", "ttyS0"), "aarch64": ("virt,gic-version=max", "ttyAMA0")}
_OF_RED_HAT = "/usr/libexec/qemu-kvm"


def has_kvm() -> bool:
    return os.access("/dev/kvm", os.R_OK | os.W_OK)


class Qemu:
    """A machine of the host's architecture, with no device but those that are added."""

    def __init__(self, memory: int, kvm: bool, machine: str | None = None) -> None:
        self.architecture = platform.machine()
        if self.architecture not in _MACHINES:
            raise Failure(f"a guest can be started only on {' and '.join(_MACHINES)}")
        usual, self.console = _MACHINES[self.architecture]
        try:
            program = processes.program(f"qemu-system-{self.architecture}", "qemu-system")
        except Failure:
            if not os.access(program := _OF_RED_HAT, os.X_OK):
                raise
        self.words = [program, "-nodefaults", "-no-user-config", "-display", "none"]
        self.words += ["-machine", machine or usual, "-m", str(memory)]
        # With two processors, QEMU 7.2's emulation can freeze when the kernel patches its own code,
        # as it does to load a module.
        self.words += ["-accel", "kvm", "-smp", "2"] if kvm else ["-accel", "tcg", "-smp", "1"]

    def add(self, flag: str, *kind: str, **values: object) -> None:
        """Add `-flag kind,key=value,…`. A comma in a value stays text."""
        pairs = (f"{key}={str(value).replace(',', ',,')}" for key, value in values.items())
        self.words += [f"-{flag}", ",".join([*kind, *pairs])]

    def drive(self, device: str, **values: object) -> None:
        """Add a device such as `nvme,serial=1`, and the drive that `values` describe in it."""
        name = f"drive{self.words.count('-drive')}"
        self.add("drive", "if=none", id=name, **values)
        self.add("device", device, drive=name)

    def serial(self, path: object) -> None:
        """Add a serial port, whose output goes to a file."""
        name = f"serial{len(self.words)}"
        self.add("chardev", "file", id=name, path=path)
        self.add("serial", f"chardev:{name}")

    def kernel(self, path: object, arguments: str, initrd: str | None = None) -> None:
        """Boot this kernel, and not the disk's boot loader."""
        self.words += ["-kernel", str(path), "-append", f"console={self.console} {arguments}"]
        self.words += ["-initrd", initrd] if initrd else []

    def start(
        self, prefix: Sequence[str] = (), **options: Any
    ) -> AbstractContextManager[subprocess.Popen[Any]]:
        """Run until the block ends. In its own session, it does not get the terminal's Ctrl-C."""
        return processes.running([*prefix, *self.words], start_new_session=True, **options)
