"""Putting the network in force on the running system."""

import errno
import fcntl
import os
import re
import socket
import struct
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from ebc_apply.network import links, managers, networkd
from ebc_apply.network.foreign_files import File
from ebc_apply.network.links import Link
from ebc_apply.tree.view import Change, Tree
from ebc_core.runtime import log, network_files, selinux, systemd, tools
from ebc_core.runtime.errors import Failure, describe_error

_GET_FLAGS, _SET_FLAGS, _SET_NAME = 0x8913, 0x8914, 0x8923  # SIOCGIFFLAGS and its relatives.
_UP = 1
_SECONDS_FOR_A_CARRIER = 5
_SECONDS_FOR_ADDRESSES = 20


def wait_for_drivers() -> None:
    tools.run_or_warn("udevadm", "settle", "--timeout=60")


def wait_for_a_carrier(candidates: list[Link]) -> None:
    """A link that is down cannot tell whether it has a cable."""
    raised = []
    for link in candidates:
        with suppress(OSError):
            raised += [] if _set_up(link.name, True) else [link.name]
    end = time.monotonic() + _SECONDS_FOR_A_CARRIER
    names = {link.name for link in candidates}
    while time.monotonic() < end and not any(
        link.has_carrier for link in links.present() or () if link.name in names
    ):
        time.sleep(0.05)
    for link in links.present() or ():
        if link.name in raised and not link.has_carrier:
            with suppress(OSError):
                _set_up(link.name, False)


def rename(new_names: dict[str, str]) -> set[str]:
    """Rename links, which udev does only when they appear. Returns the new names that failed."""
    failed, moved = set(), {}
    # All move aside first, so that two links can swap their names.
    for old, new in new_names.items():
        try:
            was_up = _set_up(old, False)
            _rename(old, aside := f"ebc-rename{socket.if_nametoindex(old)}"[:15])
            moved[aside] = old, new, was_up
        except OSError as error:
            log.warn(f"{old} is not renamed to {new}: {describe_error(error)}")
            failed.add(new)
    for aside, (old, new, was_up) in moved.items():
        try:
            _rename(aside, name := new)
            log.info(f"renamed {old} to {new}")
        except OSError as error:
            log.warn(f"{old} is not renamed to {new}: {describe_error(error)}")
            failed.add(new)
            _rename(aside, name := old)
        _set_up(name, was_up)
    return failed


def _request(number: int, name: str, argument: bytes = b"") -> bytes:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as channel:
        reply = fcntl.ioctl(channel, number, struct.pack("16s24s", os.fsencode(name), argument))
    return reply[16:]


def _rename(old: str, new: str) -> None:
    _request(_SET_NAME, old, os.fsencode(new))


def _set_up(name: str, up: bool) -> bool:
    """Says whether it was up before."""
    (flags,) = struct.unpack_from("H", _request(_GET_FLAGS, name))
    _request(_SET_FLAGS, name, struct.pack("H", flags & ~_UP | up))
    return bool(flags & _UP)


def activate(
    manager: str | None,
    changes: Sequence[Change],
    wanted: Sequence[str],
    is_resumed: bool,
    dropped: Collection[str] = (),
) -> None:
    """Tell the managers of our files at the paths in `wanted`. `manager` is None if there are none.

    `is_resumed` says that an earlier run was cut off, and may have changed any of the files.
    `dropped` has the links that netplan has made for us, and that are no longer wanted.
    """
    selinux.relabel([change.path for change in changes if change.new])
    if not systemd.is_running():
        log.info("systemd is not running, so the network takes effect at the next boot")
        return
    # networkd neither changes nor removes a bond, a VLAN or a bridge that exists.
    netdevs = (each.path for each in changes if each.old and each.path.endswith(".netdev"))
    stem = f"/{os.path.basename(networkd.PREFIX)}"
    for name in (*(path.rpartition(stem)[2].removesuffix(".netdev") for path in netdevs), *dropped):
        if os.path.exists(f"/sys/class/net/{name}"):
            tools.run_or_warn("networkctl", "delete", "--", name)
    paths = [change.path for change in changes] + list(wanted if is_resumed else ())
    new = [path for path in wanted if path in paths]
    _set_country([path for path in new if path.startswith(network_files.COUNTRY_PREFIX)])
    if manager == managers.NETWORKD or any(path.endswith(".network") for path in paths):
        _reload_networkd(start=manager == managers.NETWORKD)
    if manager == managers.NETWORK_MANAGER or any(p.endswith(".nmconnection") for p in paths):
        profiles = [path for path in new if path.endswith(".nmconnection")]
        _reload_network_manager(profiles, start=manager == managers.NETWORK_MANAGER)
    if any(path.startswith(network_files.NETPLAN_PREFIX) for path in paths):
        _apply_netplan()


def run_netplan(*arguments: str) -> None:
    """Run netplan. Its errors quote its files, which hold keys, so only their gist is passed on."""
    try:
        tools.run("netplan", *arguments)
    except Failure as failure:
        start, _, output = str(failure).partition(": ")
        gist = re.search(r"(?:Error in network definition|ERROR|Error): (.*)", output)
        text = re.sub(r"(?<!unknown key )(?<!\S)'.*'", "'...'", gist[1]) if gist else None
        raise Failure(f"{start}: {text}" if text else start) from None


def _apply_netplan() -> None:
    try:
        run_netplan("apply")
    except Failure as failure:
        log.warn(str(failure))


def _set_country(paths: list[str]) -> None:
    """Give the running kernel the country in these files, which it reads only at a boot."""
    for path in paths:
        if os.path.isdir("/sys/module/cfg80211") and tools.find("iw"):
            tools.run_or_warn("iw", "reg", "set", (Tree().read(path) or "").split("=")[-1].strip())


def hand_over(files: Sequence[File]) -> None:
    """Have the managers of these files take the link that the fallback has left."""
    if not systemd.is_running():
        return
    kinds = {file.kind for file in files}
    if "netplan" in kinds:
        _apply_netplan()
    if "networkd" in kinds:
        _reload_networkd(start=True)
    if "ifupdown" in kinds:
        systemd.queue("restart", managers.IFUPDOWN)
    if "ifcfg" in kinds and managers.has_network_scripts(Tree()):
        systemd.queue("restart", "network.service")
    elif profiles := [file.path for file in files if file.kind in ("keyfile", "ifcfg")]:
        _reload_network_manager(profiles, start=True)


def wait_for_addresses(addresses: list[str]) -> None:
    """The manager works in the background, and the next step may need the network at once.

    DHCP is not waited for: its server may be absent, and whatever needs it tries again by itself.
    """
    end = time.monotonic() + _SECONDS_FOR_ADDRESSES
    while systemd.is_running() and (addresses := [x for x in addresses if not _is_assigned(x)]):
        if time.monotonic() > end:
            log.advise(f"going on before {', '.join(addresses[:5])} is up; has the link a carrier?")
            return
        time.sleep(0.05)


def wait_for_a_default_route(seconds: float) -> bool:
    """Tell whether the machine has a default route, over IPv4 or IPv6, by the end of the wait."""
    rows = {"route": r"(?m)^\S+\t0{8}\t", "ipv6_route": r"(?m)^0{32} 00 .* (?!lo$)\S+$"}
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for name, pattern in rows.items():
            with suppress(OSError), open(f"/proc/net/{name}", errors="replace") as file:
                if re.search(pattern, file.read()):
                    return True
        time.sleep(0.05)
    return False


def _is_assigned(address: str) -> bool:
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as channel:
            channel.bind((address, 0))
    except OSError as error:
        return error.errno != errno.EADDRNOTAVAIL  # No wait would mend any other error.
    return True


def _reload_networkd(start: bool) -> None:
    if systemd.is_up(managers.NETWORKD):
        try:
            tools.run("networkctl", "reload")
        except Failure as failure:  # It needs D-Bus, which an image may lack.
            log.debug(str(failure))
            systemd.run("restart", managers.NETWORKD)
    elif start:
        systemd.run("start", managers.NETWORKD)


def _reload_network_manager(changed: Sequence[str], start: bool) -> None:
    was_running = systemd.is_up(managers.NETWORK_MANAGER)
    if start:
        systemd.run("start", managers.NETWORK_MANAGER)  # This also waits for a start.
    texts = {path: Tree().read(path) or "" for path in changed}
    # Raspberry Pi OS ships with the radio off.
    if (was_running or start) and any("\ntype=wifi\n" in text for text in texts.values()):
        tools.run_or_warn("nmcli", "radio", "wifi", "on")
    if was_running:
        tools.run("nmcli", "connection", "reload")
        # A link keeps the profile that it has, such as an automatic one, until it is given another.
        for path, text in texts.items():
            command = ("nmcli", "--wait", "0", "connection", "up", "filename", path)
            if "\nautoconnect=false\n" in text:
                continue
            if "\ntype=wifi\n" not in text:
                tools.run_or_warn(*command)
                continue
            with suppress(Failure):  # The radio may not be ready, and then connects by itself.
                tools.run(*command)
