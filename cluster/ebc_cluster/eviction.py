"""Taking a server out of Kubernetes and its etcd: for `leave`, `remove` and a failed join."""

import time
from contextlib import suppress
from urllib.parse import quote

from ebc_cluster import commands
from ebc_cluster.guards import quorum
from ebc_cluster.host import kubeadm
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import control_plane, survey
from ebc_cluster.kubernetes.api import Api, NotFound
from ebc_cluster.kubernetes.survey import Survey
from ebc_cluster.sync.servers import Servers
from ebc_core.runtime import log, node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure

# etcd refuses a change of its members until they have been connected for 5 s.
_SETTLING_SECONDS = 15.0


def evict(member: Member, listed: Servers, name: str, found: Survey) -> bool:
    """Run remove-command or delete the Node, and then remove the member if etcd still has it.

    Returns whether it is known to be out. etcd's word counts before the command's.
    """
    if command := kubeadm.own_command(member.settings.remove_command):
        address = found.seats[name].address if name in found.seats else ""
        words = [word.replace("{removed-address}", address) for word in command]
        commands.run(member, "remove", [word.replace("{removed-name}", name) for word in words])
    elif control_plane.is_kubeadm(member):
        _delete_node_if_possible(member, name, found)
    if not found.knows_etcd:
        return command is not None
    deadline = Deadline(min(node.timeout(), _SETTLING_SECONDS))
    while True:
        try:
            _remove_member(survey.take(member, listed), name)
            return True
        except Failure:
            if not deadline.remaining():
                raise
        time.sleep(deadline.cap(1))


def _delete_node_if_possible(member: Member, name: str, found: Survey) -> None:
    """Delete the Node before the member, without which a leaving server's API server stops."""
    try:
        if not (ready := [seat.api for seat in found.seats.values() if seat.is_ready]):
            raise Failure("no API server is ready")
        delete_node(Api.as_administrator(member, ready[0]), name)
    except Failure as failure:
        log.warn(f"{failure}, so delete the Node {name} yourself")


def delete_node(api: Api, name: str) -> None:
    """Delete a server's Node, and the pod in which a joining kubeadm would look for its etcd."""
    with suppress(NotFound):
        api.delete(f"/api/v1/nodes/{quote(name, safe='')}")
        log.info(f"deleted the Node {name}")
    with suppress(NotFound):
        pod = f"/api/v1/namespaces/kube-system/pods/etcd-{quote(name, safe='')}"
        api.delete(f"{pod}?gracePeriodSeconds=0")


def _remove_member(found: Survey, name: str) -> None:
    others = [seat for seat in found.seats.values() if seat.name != name and seat.is_in_quorum]
    if not (others and (client := others[0].answering)):
        raise Failure(f"no other member of etcd has a quorum, so {name}'s was not removed")
    if name in found.seats and (own := found.seats[name].member):
        for objection in quorum.against_eviction(found, name):
            raise Failure(objection)
        client.remove(own)
        log.info(f"removed the etcd member of {name}")
