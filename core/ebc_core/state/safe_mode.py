"""What safe mode leaves on a node, for the gather, ebc-apply, `status` and `seal`."""

from typing import Any

from msgspec import Struct

from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_core.state.phases import BEFORE_LOGINS

# Shown before the login prompt by agetty, and after a login by pam_motd.
ISSUE = "/etc/issue.d/50-early-boot-config.issue"
MOTD = "/etc/motd.d/50-early-boot-config"


class SavedAccess(Struct):
    """access.json, which every gather writes where the image has turned safe mode on."""

    machine: dict[str, str]
    layers: dict[str, dict[str, Any]]  # What gives access in each provider's settings, by its name.
    missing: list[str] = []  # The providers that failed, and of which no earlier answer is known.


class Grant(Struct):
    """What safe mode has given to one account, and what the account had before."""

    is_new: bool = False
    keys: list[str] = []
    groups: list[str] = []
    # Each as it was, and as safe mode has set it.
    password: tuple[str, str] | None = None
    shell: tuple[str, str] | None = None


class Record(Struct):
    """safe-mode.json, which exists while the node is in safe mode."""

    reason: str
    users: dict[str, Grant] = {}
    files: list[str] = []  # Those that safe mode has created.


def read_record() -> Record | None:
    return state.read_struct(state.SAFE_MODE, Record)


def step_of(reason: str) -> str:
    """Return only the step that a reason names. Its error may hold a secret, and is for root."""
    return reason.partition(":")[0]


def failed_step() -> str | None:
    """The first step before logins open that has not succeeded, with its error."""
    steps = {"gather": state.RUN_REPORT} | {f"{p.name} phase": p.report for p in BEFORE_LOGINS}
    for step, name in steps.items():
        try:
            record = state.read_record(name)
        except Failure as failure:
            return f"{step}: {failure}"
        if record and record.get("outcome") != "ok":
            return f"{step}: {record.get('error') or 'it did not finish'}"
    return None
