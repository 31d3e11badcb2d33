"""`status`: what this node knows by itself, without asking the datastore."""

from contextlib import suppress
from typing import Any

from ebc_cluster.bootstrap import recovery
from ebc_cluster.host import existing, failures, phases
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import running
from ebc_cluster.pki import listing
from ebc_cluster.sync.record import SyncState
from ebc_core import state
from ebc_core.runtime import node, report
from ebc_core.runtime.errors import Failure


def lost_settings() -> str | None:
    """Return the problem of a node that is in a cluster, and has no settings for it."""
    if (SyncState.load().cluster or phases.has_finished()) and not state.exists(state.CLUSTER_LEFT):
        return (
            f"this node is in a cluster, but {node.path(state.SETTINGS)} has no settings.cluster, "
            "so nothing renews its certificates; give it its user data with `early-boot-config "
            "rerun`"
        )
    return None


def collect(member: Member | None) -> dict[str, Any]:
    if member is None:
        return {"phase": None, "failures": [], "problems": list(filter(None, [lost_settings()]))}
    mark, history = phases.read(member), phases.History.load()
    phase: str = mark.phase
    if phase in phases.AT_WORK and not phases.is_at_work(member):
        phase = "interrupted"
    note = existing.foreign(member) or (
        history.waiting if phase in ("new", "initialised") else None
    )
    if phase in ("interrupted", phases.FAILED):
        obstacle = recovery.obstacle_to_wiping(member, mark)
        kept = f"the state is kept, since {obstacle}"
        note = kept if obstacle else "the next boot wipes the state"
    if state.exists(state.CLUSTER_LEFT):
        phase, note = "left", None
    synced, ca_hash = SyncState.load(), None
    with suppress(Failure):  # `certs list` tells of a missing CA.
        ca_hash = listing.ca_hash(member) if member.is_server else None
    reasons = failures.reasons()
    if phase == phases.FAILED:
        reasons.pop("bootstrap", None)  # The note and the failures tell of that.
    problems = [f"{step} has failed: {reason}" for step, reason in reasons.items()]
    if phase != "left" and existing.is_in_cluster(member):
        problems += running.problems(member, synced)
        note = note or running.owed_restart(synced)
    return {
        "role": member.settings.role,
        "phase": phase,
        "note": note,
        "address": member.last_address,
        "cluster": synced.cluster or None,
        "generation": synced.generation or None,
        "ca_hash": ca_hash,
        "wipes": len(history.wiped),
        "failures": [{"time": each.time, "reason": each.reason} for each in history.failures],
        "problems": problems,
    }


def as_text(status: dict[str, Any]) -> str:
    single = {key: value for key, value in status.items() if not isinstance(value, list)}
    rows = [(f"{key.replace('_', '-')}:", str(value)) for key, value in single.items() if value]
    rows += [("problem:", problem) for problem in status["problems"]]
    rows += [("failure:", f"{each['time']} {each['reason']}") for each in status["failures"]]
    return report.columns(rows)
