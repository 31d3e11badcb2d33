"""The last part of a server's `reconcile`: telling the other servers and Kubernetes how far it is.

The services can start without this, so a failure is a warning, and the next run tries again.
"""

from collections.abc import Callable

from ebc_cluster.host import existing
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import control_plane
from ebc_cluster.sync.record import Record, SyncState
from ebc_cluster.sync.records import Records
from ebc_cluster.sync.servers import NameTaken
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure


def note_step(member: Member, synced: SyncState, step: int, is_new: bool) -> None:
    """The files of this step are on disk. Services that are running have yet to load them."""
    if step < synced.step_written:  # The datastore's numbering has begun anew.
        synced.step_running = synced.step_published = 0
    synced.step_written = step
    if is_new or not existing.is_in_cluster(member):
        synced.step_running = step
    synced.save()


def to_all(
    member: Member, records: Records, record: Record, synced: SyncState, is_watched: bool
) -> bool:
    """Returns False if something is left that is worth another try soon."""
    _attempt("the change of token is not finished", lambda: records.finish_encrypting(record))
    _attempt(
        "this server is not registered",
        lambda: control_plane.register(member, records, synced, is_watched),
    )
    is_done = True
    if control_plane.is_kubeadm(member):
        if (rekey := record.rekeys.get("ca")) and rekey.step != synced.step_published:
            is_done = _attempt(
                "cluster-info does not have the new CAs yet",
                lambda: control_plane.publish_bundle(member, record),
            )
            synced.step_published = rekey.step if is_done else synced.step_published
        if old_ids := record.token_change and record.token_change.old_join_ids:
            is_done &= _attempt(
                "the old join token may still work",
                lambda: control_plane.replace_join_token(member, records, old_ids),
            )
    synced.save()
    return is_done or not control_plane.has_api_server()


def _attempt(consequence: str, action: Callable[[], None]) -> bool:
    try:
        action()
    except Failure as failure:
        if isinstance(failure, NameTaken) and not failure.shares_address:
            raise  # No later run would mend that.
        log.warn(f"{consequence}: {failure}")
        return False
    return True
