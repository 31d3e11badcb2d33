"""What the console shows after a first boot: the outcome, the addresses and the way in."""

import ipaddress
import re
import time

from ebc_apply.accounts import access
from ebc_apply.sections import host_keys
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import limits, node, report
from ebc_core.runtime.entry import output
from ebc_core.state import safe_mode

_ADDRESS_WAIT = 10  # Seconds. DHCP may be slower than a first boot from local sources.
_MOST_ROWS = 8
_ADVICE = "see `early-boot-config status`"


def show() -> None:
    is_boot = node.is_live() and state.exists(state.SUMMARY_DUE)
    end = time.monotonic() + (_ADDRESS_WAIT if is_boot else 0)
    while not (addresses := _addresses()) and time.monotonic() < end:
        time.sleep(0.25)
    tree = Tree()
    rows = [
        *_rows("addresses", addresses, "none yet"),
        *_rows("logins", list(map(str, access.logins(tree))), "nobody can log in"),
        *_rows("host keys", list(host_keys.fingerprints(tree)), "none"),
    ]
    output(f"early-boot-config: {_outcome()}\n{report.columns(rows, '  ')}")
    if is_boot:
        state.unmark(state.SUMMARY_DUE)


def _rows(label: str, values: list[str], if_none: str) -> list[tuple[str, str]]:
    if len(values) > _MOST_ROWS:
        values = [*values[: _MOST_ROWS - 1], f"and {len(values) - _MOST_ROWS + 1} more"]
    return [("" if index else label, value) for index, value in enumerate(values or [if_none])]


def _outcome() -> str:
    """Of the steps before logins open. The later ones may still be running."""
    in_safe_mode = "SAFE MODE: " if state.exists(state.SAFE_MODE) else ""
    if failed := safe_mode.failed_step():
        return f"{in_safe_mode}first boot FAILED in the {safe_mode.step_of(failed)}; {_ADVICE}"
    if not state.exists(state.APPLIED):
        return f"{in_safe_mode}first boot not finished; {_ADVICE}"
    return "first boot ok"


def _addresses() -> list[str]:
    """Those that another machine could reach."""
    ipv4 = re.findall(r"([\d.]+)\n\s+/32 host LOCAL", _kernel_table("fib_trie"))
    ipv6 = re.findall(r"(?m)^[0-9a-f]{32}", _kernel_table("if_inet6"))
    found = [*map(ipaddress.ip_address, ipv4), *(ipaddress.IPv6Address(int(x, 16)) for x in ipv6)]
    return [str(a) for a in dict.fromkeys(found) if not (a.is_loopback or a.is_link_local)]


def _kernel_table(name: str) -> str:
    return (limits.read_file(node.path(f"/proc/net/{name}")) or b"").decode()
