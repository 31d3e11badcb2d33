"""Keeping track of what the phases change: on the node for `blame`, or in memory for `plan`."""

from collections.abc import Sequence

from ebc_apply.job import Job
from ebc_apply.tree import content, view
from ebc_apply.tree.view import Change
from ebc_core.runtime import node
from ebc_core.state import written
from ebc_core.state.written import Written

# While planning, every change so far, in the order of a boot.
foreseen_changes: list[Change] = []


def note(job: Job, changes: Sequence[Change]) -> None:
    """Call this before the commit, so that a killed run leaves no change without its record."""
    if node.is_planning():
        foreseen_changes.extend(changes)
        view.foresee(changes)
    elif changes and not job.dry_run:
        written.add({change.path: _as_written(change, job.origin) for change in changes})


def _as_written(change: Change, origin: str | None) -> Written:
    item, keys = change.new, list(map(list, change.keys))
    if item is None:
        return Written("removed", "", 0, 0, 0, keys, origin)
    digest = content.digest(item.content or (item.target.encode(errors="surrogateescape"),))
    return Written(item.kind, digest, item.mode, item.uid, item.gid, keys, origin)
