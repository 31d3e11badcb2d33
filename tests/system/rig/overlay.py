"""A throwaway overlay of this system, in private namespaces, in which `/` may be changed."""

import subprocess

from support.node import BIN, USER_DATA, Node


class Overlay(Node):
    def __init__(self, private, folder):
        self._private, self._inside = private, folder / "root"
        layers = f"lowerdir=/,upperdir={folder}/upper,workdir={folder}/work"
        private.run("mount", "-t", "tmpfs", "tmpfs", folder)
        private.run("mkdir", self._inside, folder / "upper", folder / "work")
        private.run("mount", "-t", "overlay", "-o", layers, "overlay", self._inside)
        for name in ("dev", "run", "var/lib/apt/lists", "etc/apt/sources.list.d"):
            private.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", self._inside / name)
        private.run("cp", "-a", "/dev/null", "/dev/urandom", self._inside / "dev")
        private.run("ip", "address", "add", "192.0.2.1/32", "dev", "lo")  # Or apt may use no IPv4.
        holder = private.prefix[1].removeprefix("--target=")
        super().__init__(f"/proc/{holder}/root{self._inside}")
        self.write("/etc/apt/sources.list", "")
        self.write("/etc/apt/apt.conf.d/99direct", 'Acquire::http::Proxy "DIRECT";')
        self.write("/stand-ins/shutdown", '#!/bin/sh\necho "shutdown $*" >>/trace\n', 0o755)

    def provision(self, text):
        self.write(
            USER_DATA, f'[settings]\nplatform.instance-id="i-7"\n[settings.provision]\n{text}'
        )

    def sh(self, script, code=0, timeout=60):
        """Whatever the script leaves running ends with it."""
        private = ("unshare", "--pid", "--uts", "--ipc", "--kill-child")
        variables = (
            f"PATH=/stand-ins:{BIN}:/usr/sbin:/usr/bin",
            f"EARLY_BOOT_CONFIG_TIMEOUT={timeout}",
        )
        command = [
            *(*self._private.prefix, *private, f"--mount-proc={self._inside}/proc"),
            *("chroot", self._inside, "env", "-i", *variables, "sh", "-c", f"{script}\nexit"),
        ]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=300, check=False
        )
        output = done.stdout.decode(errors="replace")
        assert done.returncode == code and "Traceback" not in output, output
        return output

    def trace(self):
        """The lines that commands have added to /trace since the last call."""
        lines = (self / "/trace").read_text().splitlines() if (self / "/trace").exists() else []
        self.write("/trace", "")
        return lines
