"""What a check-in tells the platform: whether this machine's first boot has succeeded."""

from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_core.state.phases import BEFORE_LOGINS, FILES, Phase

_ADVICE = "see `early-boot-config status` or the console"


def failure() -> str | None:
    """Which step failed, or None. It leaves the machine, so it holds nothing that a step read."""
    # The later phases run after the check-in, and so have no outcome yet.
    for phase in BEFORE_LOGINS:
        if _has_failed(phase):
            return f"ebc-apply did not finish its {phase.name} phase; {_ADVICE}"
    # The marker, and not the report: a later run by hand that fails leaves the node as it was.
    if not state.exists(state.GATHERED):
        return f"early-boot-config could not gather the user data; {_ADVICE}"
    if state.exists(state.SAFE_MODE):
        return f"the machine is in safe mode; {_ADVICE}"
    return None


def _has_failed(phase: Phase) -> bool:
    if phase == FILES and state.exists(state.APPLIED):
        return False
    try:
        report = state.read_record(phase.report)
    except Failure:
        return True
    # No report means that the phase had no work, or that ebc-apply is not installed.
    return report is not None and report.get("outcome") != "ok"
