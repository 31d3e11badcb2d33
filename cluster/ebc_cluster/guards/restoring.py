"""Against a restore that would undo a working cluster, or start a second one beside it."""

import re
from collections.abc import Iterator
from contextlib import suppress

from ebc_cluster.host.member import Member, host_port
from ebc_cluster.kubernetes import control_plane, survey
from ebc_cluster.kubernetes.survey import Survey
from ebc_cluster.snapshots.file import Header
from ebc_cluster.sync import servers
from ebc_cluster.sync.record import SyncState
from ebc_cluster.sync.records import Records
from ebc_core.runtime.errors import Failure


def against_restore(member: Member, header: Header, manifest: bytes) -> Iterator[str]:
    record = (records := Records(member)).read_pki()
    if record is None or record.cluster != header.pki.cluster:
        records.refuse_another_cluster(record)
    listed = header.servers | servers.known(records, record)
    yield from _against_two_clusters(member, survey.take(member, listed))
    yield from _against_downgrade(header.etcd_version, manifest)
    if SyncState.load().is_removed(record):
        yield "this server was removed, or another one has been restored"
    if records.is_another_cluster(header.pki):
        yield "the snapshot is of another cluster, whose keys would replace these"


def _against_two_clusters(member: Member, found: Survey) -> Iterator[str]:
    others = [seat for seat in found.seats.values() if seat.name != member.name]
    if working := [s.name for s in found.seats.values() if s.is_in_quorum or s.is_ready]:
        yield (
            f"the cluster still has its quorum, on {', '.join(working)}, and a restore would undo "
            "all that was written since the snapshot"
        )
    elif _is_endpoint_ready(member):
        yield f"the cluster still works, at the endpoint {host_port(*member.endpoint)}"
    elif running := [seat.name for seat in others if seat.answering]:
        yield (
            f"etcd still runs on {', '.join(running)}, and could regain the old cluster's quorum; "
            "switch off the other servers first"
        )


def _is_endpoint_ready(member: Member) -> bool:
    with suppress(Failure):
        if member.settings.endpoint:
            control_plane.require_ready(member, member.endpoint)
            return True
    return False


def _against_downgrade(etcd_version: str, manifest: bytes) -> Iterator[str]:
    """Object to a snapshot from a later etcd than this server's, which may not start on it."""
    own = re.search(rb"image: \S+:v?(\d+)\.(\d+)\.", manifest)
    theirs = re.match(r"(\d+)\.(\d+)\.", etcd_version)
    if own and theirs and [*map(int, theirs.groups())] > [*map(int, own.groups())]:
        release = b".".join(own.groups()).decode()
        yield f"the snapshot is from etcd {etcd_version}, and this server has only {release}"
