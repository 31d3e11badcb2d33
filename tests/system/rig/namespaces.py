"""Private network and mount namespaces, so that this machine's own are never touched."""

import ctypes
import os
import subprocess
from contextlib import ExitStack

from support.node import wait_for
from system.rig.commands import run


class Namespace(ExitStack):
    """It has loopback, and eth0 with no address. `prefix` runs a command inside."""

    def __enter__(self):
        super().__enter__()
        holder = self._keep(["unshare", "--net", "--mount", "sleep", "infinity"])
        wait_for(lambda: os.readlink(f"/proc/{holder.pid}/exe").endswith("sleep"))
        self.pid = holder.pid
        self.prefix = ("nsenter", f"--target={holder.pid}", "--net", "--mount")
        self.taps = {}
        self.ip("link set lo up")
        self.add_link("eth0")
        return self

    def _keep(self, command, **options):
        process = self.enter_context(subprocess.Popen(list(map(str, command)), **options))
        self.callback(process.kill)
        return process

    def start(self, folder, *command):
        with open(folder / f"{os.path.basename(command[0])}.log", "a") as log:
            return self._keep([*self.prefix, f"--wd={folder}", *command], stdout=log, stderr=log)

    def run(self, *command):
        return run(*self.prefix, *command)

    def move_this_thread_inside(self):
        """Into the network namespace, with all threads that it starts. Never the main thread."""
        with open(f"/proc/{self.pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    def ip(self, *lines):
        for line in lines:
            self.run("ip", *line.split())

    def add_link(self, name):
        self.ip(
            f"link add {name} type veth peer name {name}p",
            f"link set {name}p up",
            f"link set {name} up",
        )

    def add_tap(self, address=None):
        """A link to a guest, with a documentation address such as 192.0.2.1/24 on this side.

        Returns its name. In the guest, tap0 has the MAC 52:54:00:00:00:01, and so on.
        """
        name = f"tap{len(self.taps)}"
        self.taps[name] = f"52:54:00:00:00:{len(self.taps) + 1:02x}"
        self.ip(f"tuntap add {name} mode tap", f"link set {name} up")
        if address:
            self.ip(f"address add {address} dev {name}")
        return name
