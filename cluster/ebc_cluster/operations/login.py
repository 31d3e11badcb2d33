"""`kubeconfig`: a short-lived login, from CAs that the cluster still trusts."""

from ebc_cluster import guards
from ebc_cluster.guards import keys
from ebc_cluster.operations import plan
from ebc_cluster.pki import clients
from ebc_cluster.sync import lease
from ebc_cluster.sync.record import SyncState
from ebc_cluster.sync.records import Records, Removed
from ebc_core.runtime import log
from ebc_core.runtime.retry import Transient


def kubeconfig(user: str, groups: tuple[str, ...], seconds: float, force: bool) -> bytes:
    """Return the file. A datastore that is down or empty must not keep an operator out."""
    member, record = plan.load(dry_run=True), None
    with guards.unless_forced(force):
        try:
            record = (records := Records(member, lease.call_timeout())).read_pki()
            records.refuse_another_cluster(record)
        except Transient as failure:
            log.warn(f"{failure}; going on with the CAs on disk")
        if SyncState.load().is_removed(record):
            raise Removed
    made = clients.new_kubeconfig(member, user, groups, seconds)
    guards.refuse(keys.against_issuing(member, record), force)
    return made
