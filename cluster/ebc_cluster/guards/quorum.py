"""Against a lost quorum: a restart, `leave`, `remove`, and the erasing of a member's data."""

import time
from collections.abc import Iterator

from ebc_cluster.host import endpoint, existing
from ebc_cluster.host.member import API_PORT, Member
from ebc_cluster.host.phases import History, Mark
from ebc_cluster.kubernetes import etcd
from ebc_cluster.kubernetes.survey import Seat, Survey
from ebc_core.runtime import report


def _majority(voters: int) -> int:
    return voters // 2 + 1


def _shortfall(found: Survey, name: str, needed: int) -> str | None:
    """Say which of the other servers are not ready, if fewer than `needed` are."""
    others = [seat for seat in found.voters() if seat.name != name]
    down = [s.name for s in others if not found.is_up(s) or (s.api and not s.is_ready)]
    if len(others) - len(down) >= needed:
        return None
    return f"{', '.join(down)} {'is' if len(down) == 1 else 'are'} not ready"


def against_restart(found: Survey, name: str) -> Iterator[str]:
    """Object if the others cannot keep the quorum. Of two servers, the other must be ready."""
    own, voters = found.seats[name], found.voters()
    needed = min(_majority(len(voters)), len(voters) - 1)
    if found.is_up(own) and own in voters and (shortfall := _shortfall(found, name, needed)):
        yield (
            f"a restart of {name} would cost the cluster its quorum, since {shortfall}; see "
            "`ebc-cluster servers`"
        )


def against_eviction(found: Survey, name: str) -> Iterator[str]:
    """Object if etcd cannot take this server's member out, and still have a quorum."""
    own, voters = found.seats[name], found.voters()
    if own.member and not found.has_quorum:
        yield f"etcd counts on {name}, and has no quorum to take it out; bring its members back"
    elif found.is_up(own) and own in voters:
        needed = min(_majority(len(voters) - 1), len(voters) - 1)
        if shortfall := _shortfall(found, name, needed):
            yield f"without {name} the cluster would have no quorum, since {shortfall}"


def is_last(member: Member, found: Survey) -> bool:
    others = [seat for seat in found.voters() if seat.name != member.name]
    return not others and existing.is_in_cluster(member)


def against_leaving(member: Member, found: Survey) -> Iterator[str]:
    has_other_way = member.settings.remove_command and not etcd.local_endpoint()
    if is_last(member, found):
        yield "this is the last server, so the cluster and its data would be lost"
    elif etcd.data_on_disk(member) and not (found.knows_etcd or has_other_way):
        yield "etcd cannot be asked to let this server go, so the cluster may need its data"
    else:
        yield from against_eviction(found, member.name)


def against_removing(found: Survey, name: str) -> Iterator[str]:
    seat = found.seats[name]
    successors = [s for s in found.seats.values() if s.address == seat.address and s != seat]
    is_out = found.knows_etcd and not (seat.member or seat.is_ready)  # After a run that was cut.
    is_alive = not is_out and (seat.answering or _is_api_up(seat))
    if is_alive and not any(s.is_ready for s in successors):
        yield f"{name} is alive; run `ebc-cluster leave` there, or switch it off first"
    elif not (seat.api or seat.member) and seat.listed and time.time() < seat.listed.next_contact:
        seen = report.timestamp(seat.listed.contact)
        yield f"{name} may be alive: its watcher was in contact on {seen}, and is not overdue"
    else:
        yield from against_eviction(found, name)


def _is_api_up(seat: Seat) -> bool:
    if seat.api:
        return endpoint.answers(*seat.api)
    return endpoint.may_guess_port(seat.address) and endpoint.answers(seat.address, API_PORT)


def against_erasing(member: Member, mark: Mark) -> Iterator[str]:
    """Object while a failed join has a member's data, and etcd is not known to have let it go."""
    has_joined_etcd = member.is_server and mark.phase != "init" and History.load().may_be_member
    if has_joined_etcd and (folder := etcd.data_on_disk(member)):
        yield f"the cluster's etcd may count on the member in {folder}"
