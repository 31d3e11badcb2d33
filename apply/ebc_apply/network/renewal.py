"""Telling DHCP servers of a new host name, since many of them pass it on to DNS.

Each manager reads the name only when it starts to ask, and keeps it through every renewal.
"""

import os
import re
import socket
import time
from contextlib import suppress
from pathlib import Path

from ebc_apply.network import links, managers
from ebc_core.runtime import log, systemd, tools
from ebc_core.runtime.errors import Failure

_STATE = Path("/run/systemd/netif")
_SECONDS_FOR_A_LEASE = 10


def ask_again() -> None:
    """Have the running managers start DHCP over, on the image's links as well as on ours."""
    try:
        if os.path.isdir("/run/NetworkManager") and systemd.is_up(managers.NETWORK_MANAGER):
            # It does not notice a new /etc/hostname. A restart leaves the addresses in place.
            systemd.run("restart", managers.NETWORK_MANAGER)
        if names := _networkds_links():
            leased = {index: _lease_time(index) for index in names}
            tools.run("networkctl", "reconfigure", "--", *names.values())
            _wait_for_new_leases({index: old for index, old in leased.items() if old})
    except Failure as failure:
        log.advise(f"DHCP servers learn the new host name at the next boot: {failure}")


def _networkds_links() -> dict[int, str]:
    """Return the links on which systemd-networkd sends the host's name, by their index."""
    spared = {link.name for link in links.present() or () if link.carries_root}
    found = {}
    for index, name in socket.if_nameindex():
        with suppress(OSError):
            state = (_STATE / "links" / str(index)).read_text(errors="replace")
            for path in re.findall(r"(?m)^NETWORK_FILE=(.+)", state):
                text = Path(path).read_text(errors="replace")
                asks = _lease_time(index) or re.search(r"(?mi)^DHCP\s*=\s*(yes|true|ipv4)", text)
                is_fixed = re.search(r"(?mi)^(Hostname\s*=|SendHostname\s*=\s*(no|false))", text)
                if asks and not is_fixed and name not in spared:
                    found[index] = name
    return found


def _lease_time(index: int) -> int | None:
    with suppress(OSError):
        return (_STATE / "leases" / str(index)).stat().st_mtime_ns
    return None


def _wait_for_new_leases(old: dict[int, int]) -> None:
    """Wait, since these links have given their addresses up, and the next step may need them."""
    end = time.monotonic() + _SECONDS_FOR_A_LEASE
    while time.monotonic() < end and any(_lease_time(n) in (None, old[n]) for n in old):
        time.sleep(0.02)
