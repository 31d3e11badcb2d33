"""What the console shows after a first boot: the outcome, the addresses and the way in."""

import ipaddress
import re
import time

from ebc_apply.accounts import access
from ebc_apply.sections import host_keys
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import child, limits, log, node, report, systemd
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.state.progress import progress

_ADDRESS_WAIT = 10  # Seconds. DHCP may be slower than a first boot from local sources.
_MOST_ROWS = 8
_ADVICE = "see `early-boot-config status`"


def show() -> None:
    output(_text())


def show_on_the_console() -> None:
    """Log the summary at a boot. If it must wait for an address, it does so in the background."""

    def wait_and_show(seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and not _addresses():
            time.sleep(0.25)
        log.write(_text(indent=""))
        if node.is_live():
            state.remove(state.SUMMARY_DUE)

    try:
        if systemd.is_running() and not _addresses():
            child.fork(lambda: wait_and_show(_ADDRESS_WAIT))
        else:
            wait_and_show(0)
    except (Failure, OSError) as error:  # The commands are still to come.
        log.warn(f"there is no summary: {describe_error(error)}")


def _text(indent: str = "  ") -> str:
    tree = Tree()
    rows = [
        *_rows("addresses", _addresses(), "none yet"),
        *_rows("logins", list(map(str, access.logins(tree))), "nobody can log in"),
        *_rows("host keys", list(host_keys.fingerprints(tree)), "none"),
    ]
    return f"early-boot-config: {_outcome()}\n{report.columns(rows, indent)}"


def _rows(label: str, values: list[str], if_none: str) -> list[tuple[str, str]]:
    if len(values) > _MOST_ROWS:
        values = [*values[: _MOST_ROWS - 1], f"and {len(values) - _MOST_ROWS + 1} more"]
    return [("" if index else label, value) for index, value in enumerate(values or [if_none])]


def _outcome() -> str:
    """Say how the steps before logins went. The later ones may still be running."""
    now = progress()
    in_safe_mode = "SAFE MODE: " if now.in_safe_mode else ""
    if (step := now.obstacle()) and step.outcome != "due":
        return f"{in_safe_mode}first boot FAILED in the {step.title}; {_ADVICE}"
    if step or in_safe_mode:
        return f"{in_safe_mode}first boot not finished; {_ADVICE}"
    if now.gather.outcome != "ok":
        return f"first boot ok, but a later gather has failed; {_ADVICE}"
    return "first boot ok"


def _addresses() -> list[str]:
    """Return the addresses that another machine could reach."""
    ipv4 = re.findall(r"([\d.]+)\n\s+/32 host LOCAL", _kernel_table("fib_trie"))
    ipv6 = re.findall(r"(?m)^[0-9a-f]{32}", _kernel_table("if_inet6"))
    found = [*map(ipaddress.ip_address, ipv4), *(ipaddress.IPv6Address(int(x, 16)) for x in ipv6)]
    return [str(a) for a in dict.fromkeys(found) if not (a.is_loopback or a.is_link_local)]


def _kernel_table(name: str) -> str:
    return (limits.read_file(node.path(f"/proc/net/{name}")) or b"").decode()
