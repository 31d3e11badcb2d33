"""What the console shows of a boot: the addresses, the way in and, at the end, the verdict."""

import time
from contextlib import suppress

from ebc_apply.accounts import access
from ebc_apply.sections import host_keys
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import addresses, child, log, node, report, systemd
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.state.progress import progress

_ADDRESS_WAIT = 10  # Seconds. DHCP may be slower than a first boot from local sources.
_MOST_ROWS = 8


def show() -> None:
    output(f"{logins()}\n{verdict()}")


def verdict(has_ended: bool = False) -> str:
    """Return the first line of `status`, as the console shows it."""
    try:
        now = progress()
        line = now.headline(now.verdict(has_ended))
    except (Failure, OSError):
        line = "failed: a stored file cannot be read"
    advice = "" if line == "ok" else "; see `early-boot-config status`"
    return f"early-boot-config: verdict: {line}{advice}"


def show_on_the_console(is_the_end: bool) -> int | None:
    """Log that logins are open and, if the boot ends here, the verdict.

    If that must wait for an address, it does so in the background, and the pid is returned.
    """

    def wait_and_show(seconds: float) -> None:
        end = time.monotonic() + seconds
        try:
            while time.monotonic() < end and not addresses.reachable():
                time.sleep(0.25)
            log.write(logins(indent=""))
            if node.is_live():
                state.remove(state.SUMMARY_DUE)
        except (Failure, OSError) as error:  # The commands are still to come.
            log.warn(f"there is no summary: {describe_error(error)}")
        if is_the_end:
            log.write(verdict(has_ended=True))

    with suppress(Failure, OSError):
        if systemd.is_running() and not addresses.reachable():
            return child.fork(lambda: wait_and_show(_ADDRESS_WAIT))
    wait_and_show(0)
    return None


def logins(indent: str = "  ") -> str:
    tree = Tree()
    rows = [
        *_rows("addresses", addresses.reachable(), "none yet"),
        *_rows("logins", list(map(str, access.logins(tree))), "nobody can log in"),
        *_rows("host keys", list(host_keys.fingerprints(tree)), "none"),
    ]
    return f"early-boot-config: logins open\n{report.columns(rows, indent)}"


def _rows(label: str, values: list[str], if_none: str) -> list[tuple[str, str]]:
    if len(values) > _MOST_ROWS:
        values = [*values[: _MOST_ROWS - 1], f"and {len(values) - _MOST_ROWS + 1} more"]
    return [("" if index else label, value) for index, value in enumerate(values or [if_none])]
