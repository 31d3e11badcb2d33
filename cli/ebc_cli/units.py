"""What `rerun` asks of systemd, so that the units end up as after a first boot that worked."""

import os
import time
from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import log, mounts, systemd, tools
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.systemd import ALONE, APPLY, GATHER
from ebc_core.state.phases import COMMANDS
from ebc_core.state.progress import progress
from ebc_orchestrator import partner

_PREPARE = "ebc-cluster-prepare.service"
_CD_ROM = "early-boot-config-cdrom.service"


def are_installed() -> bool:
    return systemd.is_running() and _is_loaded(GATHER)


def gather() -> None:
    """Gather in the unit, which has the sandbox, the credentials and the site's variables."""
    with state.turn():
        was_marked, since = state.remove(state.GATHERED), time.time()  # The marker skips the units.
        try:
            _unmount_discs()
            if _is_loaded(_CD_ROM):
                systemd.run("restart", ALONE, _CD_ROM)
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


def _unmount_discs() -> None:
    """Unmount the discs. One may have been replaced, and its old mount would show old user data."""
    for point in mounts.at_or_below(state.MEDIA):
        tools.run("umount", "--lazy", point)
        with suppress(OSError):
            os.rmdir(point)
    if systemd.value(_CD_ROM, "ConditionResult") == "yes" and os.path.ismount("/media/cdrom"):
        tools.run("umount", "--lazy", "/media/cdrom")


def _pass_on_log(since: float) -> None:
    with suppress(Failure):
        tools.run("journalctl", "--sync")
        query = ("--quiet", "--output=cat", f"--since=@{since:.6f}", f"_SYSTEMD_UNIT={GATHER}")
        for line in tools.run("journalctl", *query).splitlines():
            log.write(line)


def prepare_cluster() -> None:
    """Have the cluster's state mounted. A unit that has done so in this boot wipes nothing now."""
    if _is_enabled(_PREPARE):
        systemd.run("start", ALONE, _PREPARE)


def finish_the_boot(had_failed: bool) -> None:
    """Start the commands and, in the background too, what a failure had kept from starting."""
    systemd.run("reset-failed", APPLY, also_fine=1)
    if COMMANDS.is_due() and _is_loaded(APPLY):
        systemd.queue("restart", APPLY, ALONE)
    cluster = (f"ebc-cluster-{name}.service" for name in ("reconcile", "bootstrap", "watch"))
    waiting = [*cluster, *(_all_that_require([GATHER, APPLY]) if had_failed else ())]
    for unit in filter(_is_enabled, dict.fromkeys(waiting)):
        systemd.queue("start", unit)
    if had_failed:  # The platform has been told of the failure.
        systemd.run("restart", "--no-block", "early-boot-config-*-check-in.service", also_fine=1)


def _all_that_require(units: list[str]) -> list[str]:
    found = list(units)
    for unit in found:
        found += [each for each in systemd.value(unit, "RequiredBy").split() if each not in found]
    return found[len(units) :]


def _is_loaded(unit: str) -> bool:
    return systemd.value(unit, "LoadState") == "loaded"


def _is_enabled(unit: str) -> bool:
    shown = systemd.show(unit, "UnitFileState", "WantedBy")
    return shown["UnitFileState"].startswith("enabled") or bool(shown["WantedBy"])
