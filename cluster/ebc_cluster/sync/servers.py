"""The list of a cluster's servers, and how far each has followed a rekey."""

from msgspec import Struct

from ebc_cluster.host.member import Member
from ebc_cluster.sync.record import SyncState
from ebc_cluster.sync.records import SERVERS, Records


class Server(Struct):
    address: str
    step_written: int
    step_running: int


Servers = dict[str, Server]


def read(records: Records) -> Servers:
    return records.value(SERVERS, Servers).read(records.seconds) or {}


def register(member: Member, records: Records, synced: SyncState) -> None:
    """A server whose name has changed takes its old name off the list.

    A lost list is made again from memory, or a rekey would not wait for a server that is off.
    """
    name = member.name
    own = Server(member.last_address or "", synced.step_written, synced.step_running)
    remembered = {peer: Server(address, 0, 0) for peer, address in synced.peers.items()}

    def change(old: Servers | None) -> Servers | None:
        listed = remembered if old is None else old
        new = {key: each for key, each in listed.items() if key != synced.name} | {name: own}
        return None if new == old else new

    known = records.value(SERVERS, Servers).update(change, records.seconds) or {}
    synced.name = name
    synced.peers = {peer: server.address for peer, server in known.items() if peer != name}


def unregister(records: Records, name: str) -> None:
    def change(old: Servers | None) -> Servers | None:
        return old if old and old.pop(name, None) else None

    records.value(SERVERS, Servers).update(change, records.seconds)


def behind(servers: Servers, step: int) -> list[str]:
    """Each server that does not run with this step of a rekey yet, and what it has left to do."""
    return [
        f"{name} (has yet to {'reconcile' if server.step_written < step else 'restart'})"
        for name, server in sorted(servers.items())
        if server.step_running < step
    ]
