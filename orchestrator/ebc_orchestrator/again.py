"""Gathering once more in a boot: for `rerun`, or for an include that a boothook has written."""

import time
from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import log, systemd, tools
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.systemd import ALONE, GATHER
from ebc_core.state.progress import progress
from ebc_orchestrator import discs, partner
from ebc_orchestrator.discover import Choice
from ebc_orchestrator.run import gather_and_deliver


def gather(choice: Choice) -> None:
    """Gather in the unit if there is one, and these are its providers, or else in this process."""
    if choice == Choice() and has_units():
        _gather_in_the_unit()
    else:
        gather_and_deliver(choice)


def has_units() -> bool:
    return systemd.is_running() and is_loaded(GATHER)


def _gather_in_the_unit() -> None:
    """Gather in the unit, which has the sandbox, the credentials and the site's variables."""
    with state.turn():
        was_marked, since = state.remove(state.GATHERED), time.time()  # The marker skips the units.
        try:
            discs.unmount_discs()
            with partner.listening() as listener:
                systemd.run("reset-failed", GATHER, also_fine=1)  # Or a fifth quick try is refused.
                systemd.run("restart", "--no-block", ALONE, GATHER)
                with partner.of_the_unit(listener, offline=False):
                    pass
            while systemd.is_busy(GATHER):
                time.sleep(0.1)
            _pass_on_log(since)
            if systemd.value(GATHER, "ActiveState") == "failed":
                raise Failure(f"{GATHER} has failed; see `journalctl -u {GATHER}`")
            if not progress().is_gathered:
                raise Failure(
                    f"{GATHER} was skipped; is early-boot-config=off on the kernel command line?"
                )
        finally:
            # A failed gather has delivered nothing, so a node that was in order stays as it is.
            if was_marked and state.exists(state.APPLIED):
                state.mark(state.GATHERED)


def _pass_on_log(since: float) -> None:
    with suppress(Failure):
        tools.run("journalctl", "--sync")
        query = ("--quiet", "--output=cat", f"--since=@{since:.6f}", f"_SYSTEMD_UNIT={GATHER}")
        for line in tools.run("journalctl", *query).splitlines():
            log.write(line)


def is_loaded(unit: str) -> bool:
    return systemd.value(unit, "LoadState") == "loaded"
