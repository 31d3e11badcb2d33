"""`export` and `import`: the records in one file, encrypted as they are in the datastore."""

import os
import sys
from contextlib import suppress

import msgspec

from ebc_cluster import datastore, guards
from ebc_cluster.datastore import envelope
from ebc_cluster.datastore.envelope import Unreadable, WrongToken
from ebc_cluster.guards import keys
from ebc_cluster.host import tokens
from ebc_cluster.host.member import Member, refuse_if_left
from ebc_cluster.operations import plan
from ebc_cluster.pki import disk
from ebc_cluster.reconcile import exclusively
from ebc_cluster.sync import servers
from ebc_cluster.sync.election import Claim, Election, restore_mark
from ebc_cluster.sync.record import KEY, Record, SyncState, pass_on_retirements
from ebc_cluster.sync.records import BOOTSTRAP, OTHER_KEYS, RESTART, SERVERS, Records
from ebc_cluster.sync.restart_lock import Roll
from ebc_core.runtime import files, limits, log
from ebc_core.runtime.entry import output
from ebc_core.runtime.errors import Failure

_NAME = "export"  # In the envelope, so that the file cannot pass for one of the records.
_LARGEST = 16 << 20


class Backup(msgspec.Struct):
    pki: Record
    founder: str | None
    servers: servers.Servers


def export(path: str) -> None:
    member = plan.load(dry_run=True)
    record = (records := Records(member)).require_pki()
    if record.token_change:
        record.token_change.old_token = ""
    claim = records.value(BOOTSTRAP, Claim).read() or Claim()
    plain = msgspec.json.encode(Backup(record, claim.founder, servers.read(records)))
    sealed = envelope.seal(plain, _NAME, member.token, records.pki.salt, record.format_version)
    if path == "-":
        return output(sealed.decode())
    if os.path.exists(path) and not os.path.isfile(path):
        raise Failure(f"{path} is not a regular file; give - to write to stdout")
    files.write(os.path.realpath(path), sealed + b"\n")
    return log.info(f"wrote {path}; only the cluster's present token opens it")


def _read(path: str, token: str) -> Backup:
    if path == "-" and sys.stdin is None:
        raise Failure("stdin is closed; name the file")
    data = sys.stdin.buffer.read(_LARGEST) if path == "-" else limits.read_file(path, _LARGEST)
    if data is None:
        raise Failure(f"{path} does not exist")
    name, repair = "stdin" if path == "-" else path, "give a whole file from `ebc-cluster export`"
    try:
        sealed = data.removeprefix(b"\xef\xbb\xbf")
        return envelope.unseal(sealed, _NAME, token, Backup, name, repair)[0]
    except WrongToken as wrong:
        raise Failure(f"{wrong}; give that one with --token-file") from None


def restore(path: str, token_file: str | None, force: bool, dry_run: bool) -> None:
    member = plan.load(dry_run)
    refuse_if_left()
    store(member, _read(path, tokens.read(token_file) if token_file else member.token), force)
    if not dry_run:
        log.info("imported; run `ebc-cluster reconcile` on every server")


def store(member: Member, backup: Backup, force: bool) -> None:
    """Write a backup's records to the datastore.

    Once `pki` is this cluster's, a second run keeps the other records that it finds. So another
    cluster's are replaced before `pki` is.
    """
    records = Records(member)
    is_own = not records.is_another_cluster(backup.pki)
    if is_own:
        pass_on_retirements(SyncState.load(), backup.pki)
    with exclusively(member.read_only):
        while True:
            is_ours = _check_target(member, records, backup.pki, force)
            if not plan.step(member, f"write the records to the datastore {records.store.name}"):
                return
            _keep_a_copy(records)
            if not is_ours:
                _write_others(records, backup, keeps_present=False)
            if records.pki.swap(backup.pki):
                break
        _write_others(records, backup, keeps_present=True)
        if backup.founder:  # Without this mark, the next new server would init a second cluster.
            Election(member, backup.founder).adopt()
        elif is_own and not SyncState.load().is_removed(backup.pki):
            restore_mark(member, records)


def _check_target(member: Member, records: Records, imported: Record, force: bool) -> bool:
    """Refuse an import that would do harm. Returns whether the other records are this cluster's."""
    try:
        found, objections = records.read_pki(), []
    except Unreadable as failure:
        found, objections = None, [str(failure)]
    is_ours = found.cluster == imported.cluster if found else not objections
    if found:
        objections += keys.against_overwriting(found, imported, records.store.name)
    guards.refuse([*objections, *keys.against_import(member, imported)], force)
    if found and is_ours:
        pass_on_retirements(found, imported)
        imported.token_change = found.token_change or imported.token_change
        if not objections:
            imported.generation = max(found.generation, imported.generation)
    return is_ours


def _keep_a_copy(records: Records) -> None:
    """Back the records up as they are stored, since we may not have their token."""
    writer, store = disk.Writer(dry_run=False, marker=None), records.store
    found = datastore.call(store, lambda: {key: store.get(key) for key in OTHER_KEYS})
    for key, stored in ({KEY: records.pki.raw} | found).items():
        if stored is not None:
            writer.back_up(f"records/{key}", stored)


def _write_others(records: Records, backup: Backup, keeps_present: bool) -> None:
    """What the same cluster has stored since the export is newer, and stays."""
    contents = {BOOTSTRAP: Claim(backup.founder), SERVERS: backup.servers, RESTART: Roll()}
    for key, content in contents.items():
        value, is_done = records.value(key, object), False
        while not is_done:
            with suppress(Unreadable):
                is_done = value.read() is not None and keeps_present
            is_done = is_done or value.swap(content)
