"""`health`: what needs an operator, on a server or a worker."""

import calendar
import time
from collections.abc import Iterator
from typing import Any

from ebc_cluster import status
from ebc_cluster.guards import founding, keys
from ebc_cluster.host import existing, failures, phases
from ebc_cluster.host.member import Member, load_active
from ebc_cluster.kubernetes import control_plane, kubelet, running
from ebc_cluster.operations import restart
from ebc_cluster.pki import disk, leaves, listing, pem, shared
from ebc_cluster.sync import lease, restart_lock, servers
from ebc_cluster.sync.record import SyncState
from ebc_cluster.sync.records import Records
from ebc_cluster.watch import restarts
from ebc_core import state
from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient

_PROBLEMS = {
    "red": "is in the red zone",
    "expired": "has expired",
    "early": "is not valid yet",
    "damaged": "is damaged",
    "missing": "is missing",
}
# kubelet renews its own certificates when 70 to 90 % of their lifetime has passed.
_KUBELET_RED = 0.1
_CA_DAYS, _KUBELET_DAYS = 3650, 365


def collect() -> dict[str, Any]:
    found: dict[str, Any] = {"healthy": True, "problems": [], "notes": [], "certificates": []}
    found |= {"datastore": None, "restart_stuck": False}
    if (member := load_active()) is None:
        found["problems"] += filter(None, [status.lost_settings()])
        return found | {"healthy": not found["problems"]}
    member.read_only = True
    found["certificates"] = _certificates(member)
    for row in found["certificates"]:
        # A node runs well without super-admin.conf, for one.
        is_optional = (row["kind"], row["zone"]) == ("kubeconfig", "missing")
        if row["zone"] in _PROBLEMS and not is_optional:
            found["problems"].append(f"{row['name']} {_PROBLEMS[row['zone']]}")
    found["problems"] += _problems_with_services(member)
    if member.is_server:
        unreadable = {row["name"] for row in found["certificates"] if not row["expires"]}
        found["problems"] += _problems_with_keys(member, unreadable)
        try:
            _check_datastore(member, found)
        except Failure as failure:
            found["datastore"] = "unreachable" if isinstance(failure, Transient) else "unusable"
            found["problems"].append(str(failure))
    return found | {"healthy": not found["problems"]}


def _problems_with_services(member: Member) -> Iterator[str]:
    phase, synced = phases.read(member).phase, SyncState.load()
    if phase == phases.FAILED or (phase in phases.AT_WORK and not phases.is_at_work(member)):
        yield "bootstrap has failed; see `ebc-cluster status`"
        return
    if phase == "initialised" or not existing.is_in_cluster(member):
        yield "bootstrap has not finished; see `ebc-cluster status`"
        return
    yield from running.problems(member, synced)
    if reason := failures.reasons().get("snapshot"):
        yield f"the last snapshot has failed: {reason}"
    if owed := running.owed_restart(synced):
        yield owed
    elif reasons := restarts.owed_reasons():
        yield f"a restart is owed ({', '.join(reasons)}); see `journalctl -u ebc-cluster-watch`"
    if member.settings.ready_command:
        try:
            restart.run_ready_command(member, lease.call_timeout())
        except Failure as failure:
            yield str(failure)
    if control_plane.local_endpoint(member):
        yield from founding.against_other_keys(member)
    is_kubeadm_server = member.is_server and control_plane.is_kubeadm(member)
    has_run = phase == "finished" and node.is_live()
    if is_kubeadm_server and has_run and not control_plane.has_api_server():
        yield "this server has no API server: its manifest is gone"


def _problems_with_keys(member: Member, unreadable: set[str]) -> Iterator[str]:
    """Yield what is wrong with the keys. The names in `unreadable` have been reported already."""
    for group in shared.groups(member.profile):
        is_checked = group.spec and group.name not in unreadable
        if is_checked and (problem := shared.on_disk(member, group).problem):
            yield problem
    for name, spec in leaves.declared(member):
        credentials = leaves.on_disk(member, name, spec)
        if name not in unreadable and not credentials.is_foreign:
            try:
                pem.check_key(credentials.key, pem.certificate(credentials.certificate))
            except pem.Unusable as fault:
                yield f"the key of {name} {fault}"


def _certificates(member: Member) -> list[dict[str, Any]]:
    rows = listing.collect(member) if member.is_server else []
    if not member.is_server and (authority := disk.content(member.path("ca.crt"))) is not None:
        rows.append(listing.row_for("ca", "ca", authority, _CA_DAYS))
    if logins := kubelet.Kubelet().logins:  # The first is the one that kubelet uses.
        rows.append(_kubelet_row("kubelet-client", logins[0].certificate))
    elif state.exists(kubelet.KUBECONFIG):
        rows.append(_kubelet_row("kubelet-client", None))
    if serving := kubelet.serving_certificate():
        rows.append(_kubelet_row("kubelet-serving", serving))
    return rows


def _kubelet_row(name: str, data: bytes | None) -> dict[str, Any]:
    row = listing.row_for(name, "kubelet", data, _KUBELET_DAYS)
    if row["zone"] in ("green", "yellow", "red"):
        start, end = pem.validity(pem.certificate(data))
        row["zone"] = "red" if end - time.time() < _KUBELET_RED * (end - start) else "green"
    return row


def _check_datastore(member: Member, found: dict[str, Any]) -> None:
    record = (records := Records(member, lease.call_timeout())).require_pki()
    roll, known = restart_lock.read(records), servers.known(records, record)
    found["datastore"], found["restart_stuck"] = "reachable", bool(roll.failed)
    found["problems"] += filter(None, [roll.stuck_reason()])
    found["problems"] += keys.unlike_the_record(member, record)
    try:
        servers.refuse_taken_name(member, known, SyncState.load())
    except servers.NameTaken as taken:
        found["problems"].append(str(taken))
    if roll.holder:
        found["notes"].append(f"{roll.holder} holds the restart lock")
    for name, rekey in record.rekeys.items():
        behind = ", ".join(servers.behind(known, rekey.step))
        if behind or rekey.stage != "drop":
            progress = f"behind: {behind}" if behind else "every server has taken it up"
            found["notes"].append(f"the rekey of {name} is at the stage {rekey.stage}; {progress}")
    if record.token_change and record.token_change.old_join_ids:
        found["notes"].append("the old join token has yet to be deleted from Kubernetes")


def as_text(found: dict[str, Any]) -> str:
    lines = [listing.as_text(found["certificates"]), ""] if found["certificates"] else []
    lines += [f"note: {note}" for note in found["notes"]]
    lines += [f"problem: {problem}" for problem in found["problems"]] or ["healthy"]
    return "\n".join(lines)


def as_metrics(found: dict[str, Any]) -> str:
    """Return the health in Prometheus's text format. A profile's names need no escaping."""
    now = int(time.time())
    ends = {
        f'{{name="{row["name"]}"}}': calendar.timegm(
            time.strptime(row["expires"], "%Y-%m-%dT%H:%M:%SZ")
        )
        for row in found["certificates"]
        if row["expires"]
    }
    gauges = [
        (
            "certificate_expiry_seconds",
            "Seconds until the certificate expires, negative once it has.",
            {labels: end - now for labels, end in ends.items()},
        ),
        ("healthy", "1 if `ebc-cluster health` finds no problem.", {"": found["healthy"]}),
        ("health_timestamp_seconds", "When this was measured.", {"": now}),
    ]
    if found["datastore"]:
        is_usable = found["datastore"] == "reachable"
        gauges.append(("datastore_up", "1 if the records can be read.", {"": is_usable}))
        gauges.append(
            ("restart_stuck", "1 if a server did not come back.", {"": found["restart_stuck"]})
        )
    lines = []
    for name, meaning, samples in gauges:
        lines += [f"# HELP ebc_{name} {meaning}", f"# TYPE ebc_{name} gauge"]
        lines += [f"ebc_{name}{labels} {int(value)}" for labels, value in samples.items()]
    return "\n".join(lines)
