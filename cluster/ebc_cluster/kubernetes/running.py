"""This node's services as they run, which may differ from what its files say."""

import time
from collections.abc import Iterator

from ebc_cluster.host import endpoint
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import control_plane, etcd
from ebc_cluster.kubernetes.etcd import Etcd, EtcdMember
from ebc_cluster.sync.record import SyncState
from ebc_core import state
from ebc_core.runtime import log, report
from ebc_core.runtime.errors import Failure


def is_api_server_up(member: Member) -> bool:
    """Tell whether this server's API server runs, be it ready or not."""
    own = control_plane.local_endpoint(member)
    return own is not None and endpoint.answers(*own)


def problems(member: Member, synced: SyncState) -> Iterator[str]:
    """Yield what is wrong with the certificates in use, the API server and the member of etcd."""
    if state.exists(state.CLUSTER_RESTORE):
        yield "a restore is not finished; if it has stopped, run `ebc-cluster etcd restore` again"
    if synced.running_until is not None and synced.running_until <= time.time():
        end = report.timestamp(synced.running_until)
        yield f"the services were started with certificates that expired on {end}"
    try:
        if own := control_plane.local_endpoint(member):
            control_plane.require_ready(member, own)
    except Failure as failure:
        yield f"the API server is not ready: {failure}"
    try:
        if misplaced := _misplaced_member(member):
            _, found, urls = misplaced
            yield (
                f"etcd looks for this server at {','.join(found.peer_urls)}, but it is at "
                f"{','.join(urls)}; run `ebc-cluster restart`"
            )
    except Failure as failure:
        yield f"the member of etcd does not work: {failure}"


def owed_restart(synced: SyncState) -> str | None:
    if not synced.owes_restart:
        return None
    return (
        "a restart is owed, since the services have not loaded the new certificates; run "
        "`ebc-cluster restart`, or restart them yourself and run `ebc-cluster restart --done`"
    )


def move_etcd_member(member: Member) -> None:
    """Give etcd the peer URL that this server's manifest has, after a change of address."""
    if misplaced := _misplaced_member(member):
        client, found, urls = misplaced
        client.set_peer_urls(found, urls)
        log.info(f"etcd now looks for this server at {','.join(urls)}")


def _misplaced_member(member: Member) -> tuple[Etcd, EtcdMember, list[str]] | None:
    """Return this server's member and its right peer URLs, if etcd has others for it."""
    own = etcd.local_endpoint() if member.is_server and control_plane.is_kubeadm(member) else None
    if own is None:
        return None
    (client := Etcd.at(member, own)).require_quorum()
    name, urls = etcd.flag("name") or member.name, etcd.flag("initial-advertise-peer-urls")
    for each in client.members():
        if each.name == name and urls and set(each.peer_urls) != set(urls.split(",")):
            return client, each, urls.split(",")
    return None
