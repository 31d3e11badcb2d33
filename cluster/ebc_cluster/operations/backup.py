"""`export` and `import`: the records in one file, encrypted as they are in the datastore."""

import os
import sys
from contextlib import suppress

import msgspec

from ebc_cluster import datastore
from ebc_cluster.datastore import envelope
from ebc_cluster.datastore.envelope import Unreadable, WrongToken
from ebc_cluster.host import tokens
from ebc_cluster.host.member import refuse_if_left
from ebc_cluster.operations import plan
from ebc_cluster.pki import disk
from ebc_cluster.reconcile import exclusively
from ebc_cluster.sync import servers
from ebc_cluster.sync.election import Claim, Election
from ebc_cluster.sync.record import KEY, Record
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
    """Once `pki` is this cluster's, a second run keeps the other records that it finds.

    So another cluster's are replaced before `pki` is.
    """
    member = plan.load(dry_run)
    refuse_if_left()
    backup = _read(path, tokens.read(token_file) if token_file else member.token)
    records = Records(member)
    if records.is_another_cluster(backup.pki):
        log.warn(
            "this backup is of another cluster than the one whose CAs this server has; "
            "`ebc-cluster reconcile --pull` would replace them with the backup's"
        )
    with exclusively(dry_run):
        while True:
            is_ours = _check_target(records, backup.pki, force)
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
    log.info("imported; run `ebc-cluster reconcile` on every server")


def _check_target(records: Records, imported: Record, force: bool) -> bool:
    """Whether the datastore is empty, or holds the same cluster."""
    try:
        found = records.read_pki()
    except Unreadable as failure:
        found, problem = None, str(failure)
    else:
        if found is None:
            return True
        problem = f"the datastore {records.store.name} holds another cluster's records"
        if found.cluster == imported.cluster:
            imported.token_change = found.token_change or imported.token_change
            if not _has_later_keys(found, imported):
                imported.generation = max(found.generation, imported.generation)
                return True
            problem = f"the datastore {records.store.name} has later records of this cluster"
    if not force:
        raise Failure(f"{problem}. Nothing was changed; with --force they are overwritten")
    return found is not None and found.cluster == imported.cluster


def _has_later_keys(found: Record, imported: Record) -> bool:
    """While a cluster moves, its two datastores count their generations apart."""
    if (_contents(found), found.rekeys) == (_contents(imported), imported.rekeys):
        return False
    return found.generation >= imported.generation or any(
        name not in imported.entries or entry.revision > imported.entries[name].revision
        for name, entry in found.entries.items()
    )


def _contents(record: Record) -> dict[str, bytes]:
    """A datastore that a server has refilled holds the same files with another history."""
    entries = record.entries.values()
    return {path: file.content for entry in entries for path, file in entry.files.items()}


def _keep_a_copy(records: Records) -> None:
    """As they are stored, since we may not have their token."""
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
