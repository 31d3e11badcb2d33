"""The list of a cluster's servers, and how far each has followed a rekey."""

import os
import time
from collections.abc import Iterable

from msgspec import Struct, structs

from ebc_cluster.host import existing
from ebc_cluster.host.member import Member
from ebc_cluster.sync.record import Record, SyncState
from ebc_cluster.sync.records import SERVERS, Records
from ebc_core import __version__
from ebc_core.runtime.errors import Failure


class Server(Struct, frozen=True, omit_defaults=True):
    address: str
    step_written: int
    step_running: int
    # Release 0.2.0 lacks the rest, and drops it from every entry when it writes the list.
    id: str = ""
    release: str = ""
    api: str = ""  # HOST:PORT of its API server, if it has one.
    has_joined: bool = True
    restarted: int = 0  # When step_running last changed.
    contact: int = 0  # When it last wrote this entry.
    next_contact: int = 0  # By when its watcher, if it has one, will write again.


Servers = dict[str, Server]


class NameTaken(Failure):
    def __init__(self, name: str, holder: Server, own_address: str) -> None:
        self.shares_address = holder.address == own_address
        super().__init__(
            f"another machine, at {holder.address or 'no known address'}, is the server {name}; "
            "give this one its own host name or cluster.node-name or, if the other is gone for "
            f"good, run `ebc-cluster remove {name}` on a server of the cluster"
        )


def read(records: Records) -> Servers:
    return records.value(SERVERS, Servers).read(records.seconds) or {}


def remembered(synced: SyncState) -> Servers:
    """Return the other servers as this one last saw them, but for those removed since."""
    return {
        name: Server(address, 0, 0, synced.peer_ids.get(name, ""))
        for name, address in synced.peers.items()
        if synced.peer_ids.get(name, name) not in synced.removed
    }


def known(records: Records, record: Record | None) -> Servers:
    """Return the list, mended from this server's memory."""
    synced = SyncState.load()
    synced.removed |= record.removed if record else {}
    return _mended(records.value(SERVERS, Servers).read(records.seconds), synced)


def _mended(listed: Servers | None, synced: SyncState) -> Servers:
    """Add the servers that a lost or restored list lacks, and leave out the removed ones."""
    if listed is None:
        return remembered(synced)
    present = {name: each for name, each in listed.items() if each.id not in synced.removed}
    ids = {"", *(each.id for each in present.values())}  # One without an id may have left.
    return {n: each for n, each in remembered(synced).items() if each.id not in ids} | present


def refuse_taken_name(member: Member, listed: Servers, synced: SyncState) -> None:
    """Fail if another machine has this name. A reinstalled one may follow its former self."""
    holder, address = listed.get(member.name), member.last_address or ""
    if holder is None or (holder.id and holder.id in (synced.server_id, *synced.predecessors)):
        return
    has_registered = synced.name == member.name
    if not holder.id and has_registered:
        return
    if holder.address not in ("", address) or (has_registered and synced.server_id):
        raise NameTaken(member.name, holder, address)


def register(
    member: Member, records: Records, synced: SyncState, api: str, is_watched: bool = False
) -> None:
    """Write this server's entry if it has changed. A watcher also writes it to show that it lives.

    A server whose name has changed takes its old name off the list.
    """
    name, now, interval = member.name, int(time.time()), member.settings.check_interval
    own_id = synced.server_id or os.urandom(8).hex()
    facts = member.last_address or "", synced.step_written, synced.step_running, own_id
    own = Server(*facts, __version__, api, existing.is_in_cluster(member))
    predecessors = set(synced.predecessors)

    def change(old: Servers | None) -> Servers | None:
        listed = _mended(old, synced)
        last = listed.get(name, Server("", 0, 0))
        if last.id != own_id:  # Or it is our own write, whose answer was lost.
            refuse_taken_name(member, listed, synced)
        predecessors.add(last.id)
        entry = structs.replace(
            own,
            restarted=last.restarted if last.step_running == own.step_running else now,
            contact=last.contact,
            next_contact=last.next_contact,
        )
        if is_watched and not interval * 1.5 < last.next_contact - now <= interval * 2:
            entry = structs.replace(entry, next_contact=int(now + interval * 2))
        if entry != last:
            entry = structs.replace(entry, contact=now)
        others = {
            key: each
            for key, each in listed.items()
            if each.id != own_id and (each.id or key != synced.name)
        }
        return None if others | {name: entry} == old else others | {name: entry}

    listed = records.value(SERVERS, Servers).update(change, records.seconds) or {}
    peers = {peer: each for peer, each in listed.items() if peer != name}
    ids = {peer: each.id or synced.peer_ids.get(peer, "") for peer, each in peers.items()}
    synced.name, synced.server_id = name, own_id
    synced.predecessors = sorted(predecessors - {"", own_id})
    synced.peers = {peer: each.address for peer, each in peers.items()}
    synced.peer_ids = {peer: each for peer, each in ids.items() if each}


def retire(
    records: Records, listed: Servers, names: Iterable[str], is_superseded: bool = False
) -> None:
    """Note in `pki` that these servers are removed, and then take them off the list."""
    synced, names = SyncState.load(), set(names)
    ids = synced.peer_ids | {synced.name: synced.server_id}
    ids |= {name: each.id for name, each in listed.items() if each.id}
    removed = {ids.get(name) or name: name for name in names}

    def note(record: Record | None) -> Record | None:
        if record is None or removed.items() <= record.removed.items():
            return None
        if is_superseded:  # One that was removed before must stay out.
            record.superseded = sorted(
                {*record.superseded, *removed.keys() - record.removed.keys()}
            )
        generation = record.generation + 1
        return structs.replace(record, generation=generation, removed=record.removed | removed)

    def unlist(old: Servers | None) -> Servers | None:
        if not old or names.isdisjoint(old):
            return None
        return {name: each for name, each in old.items() if name not in names}

    if record := records.pki.update(note, records.seconds):
        records.remember(record)
    records.value(SERVERS, Servers).update(unlist, records.seconds)


def behind(servers: Servers, step: int) -> list[str]:
    """Each server that does not run with this step of a rekey yet, and what it has left to do."""
    return [
        f"{name} (has yet to {'reconcile' if server.step_written < step else 'restart'})"
        for name, server in sorted(servers.items())
        if server.step_running < step
    ]
