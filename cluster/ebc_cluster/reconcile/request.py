"""What a caller asks of `reconcile`, and the report that it gets."""

import time
from typing import Any, NamedTuple

from ebc_cluster.pki import disk
from ebc_cluster.pki.zones import Policy
from ebc_cluster.sync.decide import Force
from ebc_cluster.sync.record import SyncState


class Request(NamedTuple):
    dry_run: bool = False
    force: Force = None
    spare_yellow: bool = False
    marker: str | None = None  # A file to create before anything on disk changes.
    rotate: frozenset[str] = frozenset()
    needs_datastore: bool = False
    share_only: bool = False  # Put this server's files in the datastore, and write none of them.

    def policy(self) -> Policy:
        """What is due for renewal at this moment."""
        return Policy(time.time(), self.spare_yellow, self.rotate, not self.share_only)


def make_report(
    request: Request, writer: disk.Writer, synced: SyncState, check_soon: bool, **fields: Any
) -> dict[str, Any]:
    report = {"dry_run": request.dry_run, "datastore": None, "steps": writer.steps}
    report |= {"changed": writer.changed, "next_red": None} | fields
    if request.marker:  # The watcher asks.
        report["restart_due"] = synced.step_running != synced.step_written
        report["check_soon"] = check_soon
    return report
