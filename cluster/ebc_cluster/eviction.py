"""Taking a server out of Kubernetes and its etcd: for `leave`, `remove` and a failed join."""

import time

from ebc_cluster import commands
from ebc_cluster.guards import quorum
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import survey
from ebc_cluster.kubernetes.survey import Survey
from ebc_cluster.sync.servers import Servers
from ebc_core.runtime import log, node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure

# etcd refuses a change of its members until they have been connected for 5 s.
_SETTLING_SECONDS = 15.0


def evict(member: Member, listed: Servers, name: str, found: Survey) -> bool:
    """Run remove-command, and then remove the server's member if etcd still has it.

    Returns whether it is known to be out. etcd's word counts before the command's.
    """
    if command := member.settings.remove_command:
        address = found.seats[name].address if name in found.seats else ""
        words = [word.replace("{removed-address}", address) for word in command]
        commands.run(member, "remove", [word.replace("{removed-name}", name) for word in words])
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


def _remove_member(found: Survey, name: str) -> None:
    others = [seat for seat in found.seats.values() if seat.name != name and seat.is_in_quorum]
    if not (others and (client := others[0].answering)):
        raise Failure(f"no other member of etcd has a quorum, so {name}'s was not removed")
    if name in found.seats and (own := found.seats[name].member):
        for objection in quorum.against_eviction(found, name):
            raise Failure(objection)
        client.remove(own)
        log.info(f"removed the etcd member of {name}")
