"""What `rerun` asks of systemd, so that the units end up as after a first boot that worked."""

import os
import subprocess
import time
from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import log, mounts, node, tools
from ebc_core.runtime.errors import Failure

GATHER = "early-boot-config.service"
_APPLY = "ebc-apply.service"
_PREPARE = "ebc-cluster-prepare.service"
_DISC_MOUNTERS = ("early-boot-config-cdrom.service", "early-boot-config-media.service")
# A plain restart would also restart every workload that requires the unit.
_ALONE = "--job-mode=ignore-requirements"


def are_installed() -> bool:
    return node.has_systemd() and _is_loaded(GATHER)


def gather() -> None:
    """In its unit, since that has the sandbox, the credentials and the site's variables."""
    was_marked = state.exists(state.GATHERED)
    state.unmark(state.GATHERED)  # It keeps the units from starting.
    try:
        _unmount_discs()
        for unit in filter(_is_loaded, (*_DISC_MOUNTERS, GATHER)):
            _run_to_the_end(unit)
    finally:
        # A failed gather has delivered nothing, so a node that was in order stays as it is.
        if was_marked and state.exists(state.APPLIED):
            state.mark(state.GATHERED)


def _unmount_discs() -> None:
    """A disc may have been replaced, and its old mount would show the old user data."""
    for point in mounts.at_or_below(mounts.MEDIA):
        tools.run("umount", "--lazy", point)
        with suppress(OSError):
            os.rmdir(point)
    is_ours = _shown(_DISC_MOUNTERS[0], "ConditionResult") == "yes"
    if is_ours and os.path.ismount("/media/cdrom"):
        tools.run("umount", "--lazy", "/media/cdrom")


def _run_to_the_end(unit: str) -> None:
    """Its log is passed on, as if it had run here."""
    log.info(f"running {unit}")
    _systemctl("reset-failed", unit, may_fail=True)  # Or a fifth quick try is refused.
    since = f"--since=@{time.time():.6f}"
    # Not `tools.run`, which would give up just before the unit reports its own timeout.
    code = subprocess.run(["systemctl", "restart", "--quiet", _ALONE, unit]).returncode
    with suppress(Failure):
        tools.run("journalctl", "--sync")
        lines = tools.run("journalctl", "--quiet", "--output=cat", since, f"_SYSTEMD_UNIT={unit}")
        for line in lines.splitlines():
            log.write(line)
    if code:
        raise Failure(f"{unit} has failed; see `journalctl -u {unit}`")
    if unit == GATHER and not state.exists(state.GATHERED):
        raise Failure(f"{unit} was skipped; is early-boot-config=off on the kernel command line?")


def prepare_cluster() -> None:
    """The cluster's state must be mounted before files are written to it."""
    if _is_enabled(_PREPARE):
        _systemctl("start", _PREPARE)


def finish_the_boot(had_failed: bool) -> None:
    """Start the commands and, in the background too, what a failure had kept from starting."""
    _systemctl("reset-failed", "ebc-apply*.service", may_fail=True)
    cluster = (f"ebc-cluster-{name}.service" for name in ("reconcile", "bootstrap", "watch"))
    waiting = [*cluster, *(_all_that_require([GATHER, _APPLY]) if had_failed else ())]
    for unit in filter(_is_enabled, dict.fromkeys(["ebc-apply-commands.service", *waiting])):
        _start(unit)
    if had_failed:  # The platform has been told of the failure.
        _systemctl("restart", "--no-block", "early-boot-config-*-check-in.service", may_fail=True)


def _all_that_require(units: list[str]) -> list[str]:
    found = list(units)
    for unit in found:
        found += [each for each in _shown(unit, "RequiredBy").split() if each not in found]
    return found[len(units) :]


def _start(unit: str) -> None:
    try:
        _systemctl("start", "--no-block", "--", unit)
    except Failure as failure:
        log.warn(str(failure))


def _is_loaded(unit: str) -> bool:
    return _shown(unit, "LoadState") == "loaded"


def _is_enabled(unit: str) -> bool:
    return _shown(unit, "UnitFileState").startswith("enabled") or bool(_shown(unit, "WantedBy"))


def _shown(unit: str, name: str) -> str:
    return _systemctl("show", "--value", f"--property={name}", "--", unit).strip()


def _systemctl(*arguments: str, may_fail: bool = False) -> str:
    return tools.run("systemctl", *arguments, also_fine=int(may_fail))
