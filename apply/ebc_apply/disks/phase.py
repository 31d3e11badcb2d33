"""The phase's entry. Most nodes only grow their root, and load nothing else for it."""

from functools import partial

from ebc_apply.disks import duties, growth
from ebc_apply.job import LISTED, Action, Job
from ebc_core import state
from ebc_core.runtime import log, node
from ebc_core.settings.tree import lookup


def apply(job: Job) -> list[Action]:
    with log.collecting_warnings() as warnings:
        actions = _apply(job)
    if job.origin == state.SETTINGS and node.is_live() and not job.dry_run:
        duties.note(is_in_order=all(map(log.is_advice, warnings)))
    return actions


def _apply(job: Job) -> list[Action]:
    provision = growth.without_what_is_disabled(job.settings.provision)
    if disks := lookup(job.settings.platform, "disks"):
        from ebc_apply.disks import unasked  # Most nodes have one disk.

        provision = unasked.added(provision, disks)
    grow_root = partial(_grow_root, provision.grow_root, job.dry_run)
    if not provision.has("storage"):
        return grow_root()
    from ebc_apply.disks import inputs, listing, storage

    written = inputs.write(job, provision)
    if not node.is_live():
        listed = [Action(LISTED, " ".join(each)) for each in listing.actions(provision)]
        return written + listed + grow_root()
    with job.lock():
        return written + storage.apply(provision, job.dry_run, grow_root)


def _grow_root(what: bool | str, dry_run: bool) -> list[Action]:
    if not what:
        return []
    return growth.grow_root(what, dry_run) if node.is_live() else [Action(LISTED, "grow the root")]
