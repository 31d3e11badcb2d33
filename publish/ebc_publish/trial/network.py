"""The guest's network. QEMU makes the guest's connections as the host's own.

On a cloud's machine, the guest could so read the host's user data and credentials. QEMU has no
firewall, so each frame that the guest sends passes through here.
"""

import socket
import threading
from contextlib import ExitStack, suppress
from ipaddress import IPv4Address, IPv4Network

from ebc_publish.trial.qemu import Qemu

# Most clouds' metadata services, and then those of Azure, Alibaba and Oracle.
_METADATA = ("169.254.0.0/16", "168.63.129.16", "100.100.100.200", "192.0.0.192")
_CLOSED = tuple(map(IPv4Network, _METADATA))
_IPV4 = b"\x08\x00"


def add(stack: ExitStack, qemu: Qemu, is_offline: bool) -> list[socket.socket]:
    """Give the guest one link, with DHCP. Return the sockets that QEMU must inherit."""
    qemu.add("netdev", "user,id=lan,ipv4=on,ipv6=off", restrict="on" if is_offline else "off")
    qemu.add("device", "virtio-net-pci,netdev=lan,romfile=")
    (sent, out), (passed, back) = socket.socketpair(), socket.socketpair()
    qemu.add("chardev", "socket,id=sent", fd=out.fileno())
    qemu.add("chardev", "socket,id=passed", fd=back.fileno())
    qemu.add("object", "filter-redirector,id=fence,netdev=lan,queue=rx,outdev=sent,indev=passed")
    threading.Thread(target=pass_frames, args=(sent, passed), daemon=True).start()
    return [stack.enter_context(out), stack.enter_context(back)]


def pass_frames(sent: socket.socket, passed: socket.socket) -> None:
    """Copy each frame that is not for a metadata service. Its length comes before it."""
    with suppress(OSError), sent, passed, sent.makefile("rb") as frames:
        while length := frames.read(4):
            frame = frames.read(int.from_bytes(length))
            target = IPv4Address(frame[30:34].ljust(4, b"\0"))
            if frame[12:14] != _IPV4 or not any(target in each for each in _CLOSED):
                passed.sendall(length + frame)
