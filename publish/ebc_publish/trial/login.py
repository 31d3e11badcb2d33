"""SSH to the guest, through a virtio port and with a key that is made for this one run.

The key reaches the guest as a systemd credential, which starts early-boot-config-try.service. That
unit has an sshd of its own. So the login depends on nothing that the user data does to the network,
the accounts or sshd, and changes none of them.

While the port is free, the guest repeats a line with the id of its boot. We answer with one line,
and SSH follows. If the guest reboots meanwhile, its next line makes ssh give up.
"""

import os
import re
import shlex
import socket
import struct
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from ebc_publish.trial import processes
from ebc_publish.trial.processes import Scratch
from ebc_publish.trial.qemu import Qemu

LOST = 255  # ssh's own exit code.
_NAME = "early-boot-config.try"  # Of the port and the credential, and the first word of each line.
# ssh closes what it inherits, so its ProxyCommand fetches the port from us and hands it over.
_PROXY = (
    "import socket as s, sys; a = s.socket(s.AF_UNIX); a.connect(chr(0) + sys.argv[1]); "
    "s.send_fds(s.socket(fileno=1), [bytes(1)], s.recv_fds(a, 1, 1)[1])"
)
_OPTIONS = (
    *("BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", "ProxyUseFdpass=yes"),
    *("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "GlobalKnownHostsFile=/dev/null"),
    *("KexAlgorithms=curve25519-sha256", "ConnectTimeout=60", "EscapeChar=none", "LogLevel=ERROR"),
)


class Login:
    def __init__(self, stack: ExitStack, qemu: Qemu) -> None:
        self._ssh = processes.program("ssh", "openssh-client")
        key = Ed25519PrivateKey.generate()
        private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
        self._key, self._log = Scratch(stack, private), Scratch(stack)
        self._port, self.qemus_end = map(stack.enter_context, socket.socketpair())
        self._heard = b""
        self._address = f"{_NAME}-{uuid.uuid4()}"
        self._counter = stack.enter_context(socket.socket(socket.AF_UNIX))
        self._counter.bind(f"\0{self._address}")
        self._counter.listen()
        self._counter.setblocking(False)
        qemu.add("smbios", type=11, value=f"io.systemd.credential:{_NAME}={public}")
        qemu.add("chardev", "socket,id=login", fd=self.qemus_end.fileno())
        qemu.add("device", "virtio-serial-pci")
        qemu.add("device", "virtserialport,chardev=login", name=_NAME)

    def waiting_boot(self) -> str | None:
        """Return the id of the guest's boot, if the guest now waits for a login."""
        with suppress(BlockingIOError, ConnectionError):
            while data := self._port.recv(1 << 16, socket.MSG_DONTWAIT):
                self._heard = (self._heard + data)[-200:]
        if found := re.search(rb"%s ([0-9a-f-]{36})\n\Z" % _NAME.encode(), self._heard):
            self._heard = b""
        return found[1].decode() if found else None

    @contextmanager
    def start(self, script: str, tty: bool, **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Run a shell script as root in a guest that waits. Call `serve` until it has ended."""
        with suppress(ConnectionError):  # ssh will fail too.
            self._port.sendall(f"\n{_NAME}\n".encode())
        proxy = shlex.join([sys.executable, "-ISc", _PROXY, self._address]).replace("%", "%%")
        options = (f"-o{each}" for each in (*_OPTIONS, f"ProxyCommand={proxy}"))
        ssh = [self._ssh, "-F", "none", "-E", self._log.path, "-i", self._key.path, *options]
        # That sshd sees an /etc of its own, and the script must see the real one.
        remote = f"exec nsenter -t 1 -m /bin/sh -c {shlex.quote(f'cd 2>/dev/null; {script}')}"
        command = [*ssh, "-t" if tty else "-T", "root@guest", remote]
        with processes.running(command, env=os.environ | {"SHELL": "/bin/sh"}, **streams) as ssh_:
            yield ssh_

    def serve(self) -> None:
        """Give the port to ssh's proxy if that is asking, and to no other user."""
        with suppress(BlockingIOError, ConnectionError), self._counter.accept()[0] as asker:
            peer = asker.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            if struct.unpack("iII", peer)[1] == os.geteuid():
                socket.send_fds(asker, [b"\0"], [self._port.fileno()])

    def complaint(self) -> str:
        """Return ssh's last error since the last call."""
        return self._log.news().decode(errors="replace").strip().rpartition("\n")[2]
