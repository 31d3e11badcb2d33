"""Whether the disk's or the datastore's copy wins. Nothing here reads or writes anything."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from ebc_cluster.pki.shared import Copy, Group
from ebc_cluster.sync.record import Agreed, Entry, Record, SyncState
from ebc_core.runtime.errors import Failure

Force = Literal["push", "pull"] | None


class Verdict(NamedTuple):
    action: Literal["keep", "push", "pull", "create", "renew", "skip"]
    reason: str = ""


def is_adopting(
    record: Record,
    memory: SyncState,
    datastore: str,
    pairs: Mapping[str, tuple[Copy, Copy]],
    force: Force,
    is_protected: bool,
) -> bool:
    """Whether this node must start afresh with the record's cluster, and forget its sync state.

    Each pair is (disk, datastore). A protected node runs a cluster, which other CAs would break.
    """
    if record.cluster == memory.cluster or force == "push":
        return False
    remembered = {name: agreed.key for name, agreed in memory.agreed.items()}
    matches = [
        key == stored.key or record.is_old_key(name, key)
        for name, (disk, stored) in pairs.items()
        if (key := disk.key or remembered.get(name)) and stored.key
    ]
    if matches and all(matches):
        return True
    if is_protected:
        if not matches and not memory.cluster:
            return True  # It has nothing to lose.
    elif force == "pull" or not memory.cluster or datastore != memory.datastore:
        return True
    raise Failure(
        f"the datastore {datastore} holds another cluster's CAs, so nothing was changed; "
        "correct cluster.datastore or, if that is right, put this server's CAs there with "
        "`ebc-cluster reconcile --push`. `--pull` gives up this server's cluster for the other"
    )


def for_absent(group: Group, disk: Copy, agreed: Agreed | None, force: Force) -> Verdict:
    """Decide what to do with a group of files that the datastore does not have."""
    if disk.problem is None:
        if agreed and disk.key != agreed.key and force != "push":
            raise _changed_key(group, disk)
        return Verdict("push", "the datastore does not have it")
    if group.spec is None:
        return Verdict("skip", disk.problem if disk.files else "")
    if agreed and force != "push":
        raise Failure(
            f"{disk.problem}, and the datastore has no copy, so nothing was changed; reconcile a "
            "server that has it, or start anew with `ebc-cluster reconcile --push`"
        )
    if not disk.files or (disk.key and list(disk.files) == [group.paths[0]]):
        return Verdict("create", "it is neither on disk nor in the datastore")
    raise Failure(
        f"{disk.problem}, and the datastore has no copy, so nothing was changed; "
        f"correct it, or remove {' and '.join(disk.files)} to have new ones made"
    )


def for_present(
    group: Group, disk: Copy, stored: Copy, entry: Entry, agreed: Agreed | None, force: Force
) -> Verdict:
    if disk.digest == stored.digest:
        return Verdict("keep")
    if disk.problem:
        return Verdict("pull", disk.problem)
    if stored.is_external and not disk.is_external and disk.key == stored.key and not force:
        return Verdict("push", "this server has the key of the external CA")
    if force:
        return Verdict(force, "asked for")
    if agreed is None:
        if disk.key == stored.key and disk.validity > stored.validity:
            return Verdict("push", "it is a later certificate for the cluster's key")
        return Verdict("pull", "this node is taking on the cluster's files")
    has_changed = disk.digest != agreed.digest
    if has_changed and (staleness := _staleness(group, disk, stored, entry, agreed)):
        return Verdict("pull", f"the copy on disk is {staleness}; --push would save it")
    if disk.key not in (agreed.key, stored.key):
        raise _changed_key(group, disk)
    if entry.revision < agreed.revision:
        return Verdict("push", "the datastore has gone back to an older copy")
    if stored.digest == agreed.digest:
        return Verdict("push", "it was changed on disk")
    if disk.key != stored.key or (entry.revision > agreed.revision and not has_changed):
        return Verdict("pull", "it was changed in the datastore")
    if disk.timestamp > stored.timestamp:
        return Verdict("push", "both sides changed, and the disk's is newer")
    return Verdict("pull", "both sides changed, and the datastore's is newer")


def _staleness(group: Group, disk: Copy, stored: Copy, entry: Entry, agreed: Agreed) -> str | None:
    """A restore gives old content a fresh mtime, so the content itself must tell."""
    if disk.digest in entry.retired or (disk.key == agreed.key and disk.validity < agreed.validity):
        return "an older one"
    # PEM shows by itself whether it is whole, so a shorter bundle is an edit. Other files do not.
    if group.spec is None and stored.files.get(group.name, b"").startswith(disk.files[group.name]):
        return "only the start of the datastore's, as if cut short"
    return None


def _changed_key(group: Group, disk: Copy) -> Failure:
    what = f"{group.paths[1]} is not for" if disk.is_external else f"{group.paths[0]} is not"
    return Failure(
        f"{what} the cluster's key, so nothing was changed; `ebc-cluster "
        "reconcile --push` gives it to all servers, and `--pull` restores the datastore's"
    )
