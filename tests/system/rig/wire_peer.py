"""A host on the other end of a tap. Run it only inside a private network namespace.

    wire_peer.py dhcp TAP OWN OFFERED      leases one address in a /24, and prints clients' names
    wire_peer.py vlan TAP OWN TAG          answers ARP and pings, only in frames with that tag

It handles the frames itself, since the kernel of a build machine may have no VLAN driver.
"""

import socket
import struct
import sys

_EVERY_PROTOCOL, _SOL_PACKET, _PACKET_AUXDATA = 3, 263, 8
_MAC = bytes.fromhex("02000000fefe")
_COOKIE = bytes([99, 130, 83, 99])


def dhcp(tap, own, offered):
    channel = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    channel.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    channel.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, tap.encode())
    channel.bind(("", 67))
    while request := channel.recv(2000):
        options, asked = request[240:], {}
        while options and options[0] != 255:
            asked[options[0]], options = options[2 : 2 + options[1]], options[2 + options[1] :]
        if kind := {b"\1": b"\2", b"\3": b"\5"}.get(asked.get(53)):
            given = {53: kind, 54: own, 51: struct.pack("!I", 3600), 1: b"\xff\xff\xff\0"}
            given |= {3: own, 6: own}  # The router and the name server.
            print("name:", asked.get(12, b"").decode(), flush=True)
            head = b"\2" + request[1:12] + bytes(4) + socket.inet_aton(offered) + own + bytes(4)
            body = b"".join(bytes([code, len(value)]) + value for code, value in given.items())
            reply = head + request[28:44] + bytes(192) + _COOKIE + body + b"\xff"
            channel.sendto(reply, ("255.255.255.255", 68))


def vlan(tap, own, tag):
    channel = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_EVERY_PROTOCOL))
    channel.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)  # The kernel moves the tag there.
    channel.bind((tap, 0))
    while True:
        frame, extra, _, _ = channel.recvmsg(2000, 100)
        kind, body = frame[12:14], frame[14:]
        if struct.unpack_from("H", extra[0][2], 16)[0] & 0xFFF != int(tag):
            continue
        if kind == b"\x08\x06" and body[7] == 1 and body[24:28] == own:
            reply = body[:7] + b"\2" + _MAC + own + body[8:18]
        elif kind == b"\x08\x00" and body[9] == 1 and body[16:20] == own and body[20] == 8:
            total = int.from_bytes(body[22:24]) + 0x0800  # Only the type changes, from 8 to 0.
            checksum = ((total & 0xFFFF) + (total >> 16)).to_bytes(2)
            reply = body[:12] + own + body[12:16] + bytes(2) + checksum + body[24:]
        else:
            continue
        channel.send(frame[6:12] + _MAC + struct.pack("!HH", 0x8100, int(tag)) + kind + reply)


if __name__ == "__main__":
    job, tap, own, last = sys.argv[1:]
    {"dhcp": dhcp, "vlan": vlan}[job](tap, socket.inet_aton(own), last)
