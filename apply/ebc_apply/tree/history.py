"""Keeping track of what the phases change: on the node for `blame`, or in memory for `plan`."""

from collections.abc import Sequence
from contextlib import suppress

from ebc_apply.job import Job
from ebc_apply.tree import content, view
from ebc_apply.tree.view import Change
from ebc_core.runtime import planning
from ebc_core.runtime.errors import Failure
from ebc_core.state import given
from ebc_core.state.given import Written


def note(job: Job, changes: Sequence[Change]) -> None:
    """Record the changes. Call this before the commit, so that a kill leaves none unrecorded."""
    if plan := planning.current():
        foresee(changes)
        plan.memory(view.Foreseen).changes += changes
    elif changes and not job.dry_run:
        with given.changing() as record:
            for change in changes:
                earlier = record.paths.get(change.path)
                is_new = change.old is None or (earlier.is_new if earlier else False)
                record.paths[change.path] = _as_written(change, job.origin, is_new, earlier)


def foresee(changes: Sequence[Change]) -> None:
    """Have every later tree of this plan take these changes as made."""
    if plan := planning.current():
        plan.memory(view.Foreseen).add(changes)


def _as_written(
    change: Change, origin: str | None, is_new: bool | None, earlier: Written | None
) -> Written:
    item, keys = change.new, list(map(list, change.keys))
    if item is None:
        return Written("removed", "", 0, 0, 0, keys, origin)
    # A later change may keep some of the file's text, and with it the secret.
    is_secret = bool(content.secrets(item.content) or (earlier and earlier.is_secret))
    digest = content.digest_to_store(item.substance(), is_secret)
    owner = item.uid, item.gid
    return Written(item.kind, digest, item.mode, *owner, keys, origin, is_new, is_secret)


def is_written(path: str, tree: view.Tree) -> bool:
    """Tell whether settings wrote this path, or the file that it leads to."""
    plan = planning.current()
    paths = {tree.resolve(path), tree.resolve(path, follow=True)}
    with suppress(Failure, OSError):
        if not paths.isdisjoint(plan.memory(view.Foreseen).items if plan else ()):
            return True
        return not paths.isdisjoint(given.read().paths)
    return False
