"""`servers`: one view of the cluster, from the datastore and from the servers themselves."""

from typing import Any

from ebc_cluster.kubernetes import survey
from ebc_cluster.kubernetes.survey import Seat, Survey
from ebc_cluster.operations import plan
from ebc_cluster.sync import lease, servers
from ebc_cluster.sync.record import SyncState
from ebc_cluster.sync.records import Records
from ebc_core.runtime import log, report
from ebc_core.runtime.errors import Failure


def collect() -> list[dict[str, Any]]:
    member = plan.load(dry_run=True)
    try:
        records = Records(member, lease.call_timeout())
        listed = servers.known(records, records.require_pki(may_be_removed=True))
    except Failure as failure:
        log.warn(f"{failure}; showing the servers that this one last saw")
        listed = servers.remembered(SyncState.load())
    found = survey.take(member, listed)
    return [_row(found, seat) for seat in found.seats.values()]


def _row(found: Survey, seat: Seat) -> dict[str, Any]:
    entry = seat.listed
    return {
        "name": seat.name,
        "address": seat.address or None,
        "listed": entry is not None,
        "release": (entry and entry.release) or None,
        "last_contact": report.timestamp(entry.contact) if entry and entry.contact else None,
        "etcd_member": f"{int(seat.member.id):x}" if seat.member else None,
        "etcd": _part_in_etcd(seat) if found.knows_etcd else None,
        "ready": seat.is_ready if seat.api else None,
    }


def _part_in_etcd(seat: Seat) -> str:
    if not seat.is_voter:
        return "learner" if seat.member else "no member"
    return "in quorum" if seat.is_in_quorum else "no quorum" if seat.answering else "down"


def as_text(rows: list[dict[str, Any]]) -> str:
    keys = ("name", "address", "release", "last_contact", "etcd_member", "etcd", "ready")
    words = {None: "-", True: "yes", False: "no"}
    shown = [row if row["listed"] else row | {"last_contact": "not listed"} for row in rows]
    cells = [[words.get(row[key], row[key]) for key in keys] for row in shown]
    return report.columns([[key.upper().replace("_", " ") for key in keys], *cells])
