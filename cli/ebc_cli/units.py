"""What `rerun` asks of systemd, so that the units end up as after a first boot that worked."""

from ebc_core.runtime import systemd
from ebc_core.runtime.systemd import ALONE, APPLY, GATHER
from ebc_core.state.phases import COMMANDS
from ebc_orchestrator.again import is_loaded

_PREPARE = "ebc-cluster-prepare.service"


def prepare_cluster() -> None:
    """Have the cluster's state mounted. A unit that has done so in this boot wipes nothing now."""
    if _is_enabled(_PREPARE):
        systemd.run("start", ALONE, _PREPARE)


def finish_the_boot(had_failed: bool) -> None:
    """Start the commands and, in the background too, what a failure had kept from starting."""
    systemd.run("reset-failed", APPLY, also_fine=1)
    if COMMANDS.is_due() and is_loaded(APPLY):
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


def _is_enabled(unit: str) -> bool:
    shown = systemd.show(unit, "UnitFileState", "WantedBy")
    return shown["UnitFileState"].startswith("enabled") or bool(shown["WantedBy"])
