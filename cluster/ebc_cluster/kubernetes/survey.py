"""The control plane as it runs now: each server's API server, and its member of etcd."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, TypeVar

from ebc_cluster.host import endpoint
from ebc_cluster.host.member import Member, split_host_port
from ebc_cluster.kubernetes import control_plane, etcd
from ebc_cluster.kubernetes.client import Endpoint
from ebc_cluster.kubernetes.etcd import Etcd, EtcdMember
from ebc_cluster.sync.servers import Server, Servers
from ebc_core.runtime.errors import Failure

_Answer = TypeVar("_Answer")


class Seat(NamedTuple):
    """One server, as the datastore's list and etcd know it. Either may lack it."""

    name: str
    address: str
    listed: Server | None
    member: EtcdMember | None
    api: Endpoint | None
    is_ready: bool = False  # Its API server answers /readyz.
    answering: Etcd | None = None  # A client of its etcd member, if that answers.
    is_in_quorum: bool = False

    @property
    def is_voter(self) -> bool:
        return self.member is not None and not self.member.is_learner


class Survey(NamedTuple):
    seats: dict[str, Seat]
    knows_etcd: bool  # Whether any member has told who the members are.

    @property
    def has_quorum(self) -> bool:
        return any(seat.is_in_quorum for seat in self.seats.values())

    def voters(self) -> list[Seat]:
        """Return the servers that count for the quorum. Without etcd's word, all that joined."""
        seats = self.seats.values()
        if self.knows_etcd:
            return [seat for seat in seats if seat.is_voter]
        return [seat for seat in seats if seat.listed and seat.listed.has_joined]

    def is_up(self, seat: Seat) -> bool:
        """Tell whether a server is part of a quorum now."""
        return seat.is_in_quorum if self.knows_etcd else seat.is_ready


class _View(NamedTuple):
    """The members and the quorum, as one member of etcd reports them."""

    client: Etcd
    members: list[EtcdMember]
    has_quorum: bool

    def weight(self) -> tuple[bool, int, bool]:
        """Rank the views. A lone member may be what a failed init has left running."""
        return self.has_quorum and len(self.members) > 1, len(self.members), self.has_quorum


def take(member: Member, listed: Servers) -> Survey:
    """Ask all servers at once. This one counts, whether it is listed or not."""
    addresses = {name: each.address for name, each in listed.items()}
    addresses[member.name] = member.last_address or ""
    views = _ask_each(_etcd_endpoints(member, addresses), lambda at: _view(member, at))
    best = max(filter(None, views.values()), key=_View.weight, default=None)
    members = _by_server(member, best.members if best else [], addresses)
    places = {name: etcd.endpoint_of(",".join(each.client_urls)) for name, each in members.items()}
    views |= _ask_each(set(places.values()) - set(views), lambda at: _view(member, at))
    addresses = {name: each.address for name, each in members.items()} | addresses
    apis = {name: _api(member, name, address, listed) for name, address in addresses.items()}
    ready = _ask_each(apis.values(), lambda at: _is_ready(member, at))
    seats = {}
    for name, address in sorted(addresses.items()):
        seat = Seat(name, address, listed.get(name), members.get(name), apis[name])
        seat = seat._replace(is_ready=bool(seat.api and ready[seat.api]))
        if (place := places.get(name)) and (view := views[place]):
            seat = seat._replace(answering=view.client, is_in_quorum=view.has_quorum)
        seats[name] = seat
    return Survey(seats, best is not None)


def _ask_each(
    places: Iterable[Endpoint | None], ask: Callable[[Endpoint], _Answer]
) -> dict[Endpoint, _Answer]:
    distinct = list(dict.fromkeys(filter(None, places)))
    with ThreadPoolExecutor(len(distinct) or 1) as pool:
        return dict(zip(distinct, pool.map(ask, distinct), strict=True))


def _etcd_endpoints(member: Member, addresses: dict[str, str]) -> list[Endpoint | None]:
    if not control_plane.is_kubeadm(member):
        return []
    own = etcd.local_endpoint()
    peers = [address for name, address in addresses.items() if address and name != member.name]
    port = own[1] if own else etcd.CLIENT_PORT
    return [own, *((each, port) for each in peers if own or endpoint.may_guess_port(each))]


def _view(member: Member, place: Endpoint) -> _View | None:
    view = None
    with suppress(Failure):
        client = Etcd.at(member, place)
        view = _View(client, client.members(), False)
        client.require_quorum()  # It has now caught up with the leader.
        view = _View(client, client.members(), True)
    return view


def _by_server(
    member: Member, members: list[EtcdMember], addresses: dict[str, str]
) -> dict[str, EtcdMember]:
    """Match by name, or else by address: a member has no name until it has started."""
    own, named = etcd.flag("name"), {each.name for each in members}
    unmatched = {address: name for name, address in addresses.items() if name not in named}
    found: dict[str, EtcdMember] = {}
    for each in members:
        name = member.name if each.name == own else each.name
        if name not in addresses:
            name = unmatched.pop(each.address, name)
        found[name if name and name not in found else f"{int(each.id):x}"] = each
    return found


def _api(member: Member, name: str, address: str, listed: Servers) -> Endpoint | None:
    own = control_plane.local_endpoint(member)
    if name == member.name:
        return own
    if name in listed and listed[name].api:
        return split_host_port(listed[name].api)
    return (address, own[1]) if own and address else None


def _is_ready(member: Member, place: Endpoint) -> bool:
    with suppress(Failure):
        control_plane.require_ready(member, place)
        return True
    return False
