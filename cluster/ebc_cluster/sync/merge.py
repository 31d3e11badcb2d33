"""Working out the new record from the disk, the old record and the node's sync state."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ebc_cluster.pki import chain, pem, shared
from ebc_cluster.pki.shared import Copy, Group
from ebc_cluster.pki.zones import Policy, Zones
from ebc_cluster.sync import decide
from ebc_cluster.sync.decide import Force, Verdict
from ebc_cluster.sync.record import Agreed, Entry, File, Record, SyncState, pass_on_retirements
from ebc_core.runtime.errors import Failure
from ebc_core.sections.profile import Authority

Files = dict[str, File]


class Merged(NamedTuple):
    record: Record
    verdicts: dict[str, Verdict]
    agreed: dict[str, Agreed]
    is_adopting: bool


def examined(group: Group, files: Mapping[str, File], thoroughly: bool = False) -> Copy:
    contents = {path: files[path].content for path in group.paths if path in files}
    newest = max((file.timestamp for file in files.values()), default=0)
    return shared.examine(group, contents, newest, thoroughly)


def stored_copy(record: Record, group: Group) -> Copy:
    entry = record.entries.get(group.name)
    return examined(group, entry.files if entry else {})


def is_another_cluster(record: Record, memory: SyncState, groups: Sequence[Group]) -> bool:
    """Whether this node remembers a cluster that has both another id and other keys."""
    if memory.cluster in ("", record.cluster):
        return False
    return any(
        agreed.key != stored_copy(record, group).key
        and not record.is_old_key(group.name, agreed.key)
        for group in groups
        if group.name in record.entries and (agreed := memory.agreed.get(group.name))
    )


def merge(
    groups: Sequence[Group],
    on_disk: Mapping[str, Files],
    old: Record | None,
    memory: SyncState,
    datastore: str,
    force: Force,
    policy: Policy | None,
    is_protected: bool,
) -> Merged:
    """Merge the files on disk with the datastore's record.

    With no policy (k3s owns the files) nothing is made or renewed. Unknown entries stay.
    """
    if old is None and force == "pull":
        raise Failure(f"the datastore {datastore} is empty, so there is nothing to pull")
    old = old or Record(memory.cluster or os.urandom(16).hex(), 0, {})
    pairs = {
        g.name: _examine_both(
            g, on_disk[g.name], old.entries.get(g.name), memory.agreed.get(g.name), force
        )
        for g in groups
    }
    is_adopting = decide.is_adopting(old, memory, datastore, pairs, force, is_protected)
    if is_adopting:
        memory = SyncState()
    merged = Merged(
        Record(memory.cluster or old.cluster, 0, dict(old.entries)), {}, {}, is_adopting
    )
    _merge_changes(merged.record, old, SyncState() if force == "pull" else memory)
    for group in groups:
        _merge_group(merged, group, on_disk[group.name], pairs[group.name], memory, force, policy)
    merged.record.generation = old.generation
    if merged.record != old or old.generation < memory.generation:
        merged.record.generation = max(old.generation, memory.generation) + 1
    return merged


def _merge_changes(new: Record, old: Record, memory: SyncState) -> None:
    """The later of the two sides' stages wins, as the later of their files does."""
    stored = old.rekeys if old.cluster == new.cluster else {}
    both = sorted([*memory.rekeys.items(), *stored.items()], key=lambda item: item[1].step)
    new.rekeys, new.token_change = dict(both), old.token_change or memory.token_change
    for source in (old, memory):
        pass_on_retirements(source, new)


def _examine_both(
    group: Group, own: Files, entry: Entry | None, agreed: Agreed | None, force: Force
) -> tuple[Copy, Copy]:
    stored = examined(group, entry.files if entry else {})
    is_same = {path: file.content for path, file in own.items()} == stored.files
    disk = stored if is_same else examined(group, own, thoroughly=True)
    if disk.is_external and not disk.problem:
        had_key = agreed and agreed.digest != disk.digest and force != "push"
        if not stored.is_external if entry else had_key:
            disk = disk._replace(problem=f"{group.paths[0]} is missing")
    if entry and stored.problem:
        if force != "push" or disk.problem:
            raise Failure(
                f"in the datastore, {stored.problem}; check that all servers have the same "
                "profile, or run `ebc-cluster reconcile --push` on one whose files are sound"
            )
    elif entry and isinstance(group.spec, Authority) and not is_same and not disk.problem:
        path = group.paths[1]
        was_shared = disk.digest in entry.retired or (agreed and agreed.digest == disk.digest)
        bundles = pem.certificates(disk.files[path]), pem.certificates(stored.files[path])
        if not was_shared and chain.has_altered_copy(*bundles):
            problem = f"{path} is damaged: a certificate no longer fits its signature"
            disk = disk._replace(problem=problem)
    return disk, stored


def _merge_group(
    merged: Merged,
    group: Group,
    own: Files,
    pair: tuple[Copy, Copy],
    memory: SyncState,
    force: Force,
    policy: Policy | None,
) -> None:
    (disk, stored), agreed = pair, memory.agreed.get(group.name)
    entry = merged.record.entries.get(group.name)
    if entry:
        verdict = decide.for_present(group, disk, stored, entry, agreed, force)
    else:
        verdict = decide.for_absent(group, disk, agreed, force) if policy else Verdict("skip")
    merged.verdicts[group.name] = verdict
    if verdict.action == "skip":
        return
    files, winner = (entry.files, stored) if entry and verdict.action != "push" else (own, disk)
    if policy and verdict.action == "create":
        made = shared.create(group, disk.files.get(group.paths[0]), policy.now)
        files = _stamped(made, own, policy.now)
    elif policy and (reason := _renewal(group, winner, policy)):
        merged.verdicts[group.name] = Verdict("renew", reason)
        files = _stamped(shared.renew(group, winner.files, policy.now), files, policy.now)
    is_new = merged.verdicts[group.name].action in ("create", "renew")
    final = examined(group, files) if is_new else winner
    revision = _revision(entry, stored, agreed, final)
    if entry is None:
        entry = Entry(files, revision)
    elif (final.digest, revision) != (stored.digest, entry.revision):
        entry = entry.replaced(files, revision, stored.digest, final.digest)
    merged.record.entries[group.name] = entry
    merged.agreed[group.name] = Agreed(revision, final.digest, final.key, final.validity)


def _revision(entry: Entry | None, stored: Copy, agreed: Agreed | None, final: Copy) -> int:
    """Content that we restore keeps its revision, so that a server with a later one still wins."""
    theirs, ours = entry.revision if entry else 0, agreed.revision if agreed else 0
    if agreed and final.digest == agreed.digest and ours > theirs:
        return ours
    return theirs if entry and final.digest == stored.digest else max(theirs, ours) + 1


def _renewal(group: Group, copy: Copy, policy: Policy) -> str | None:
    if not isinstance(group.spec, Authority) or copy.is_external or policy.now < copy.validity[0]:
        return None
    reason = policy.reason(group.name, Zones.of(copy.validity, group.spec.days))
    is_ours = reason and chain.is_self_signed(pem.certificate(copy.files[group.paths[1]]))
    return reason if is_ours else None


def _stamped(contents: Mapping[str, bytes], before: Files, now: float) -> Files:
    return {
        path: before[path]
        if path in before and before[path].content == data
        else File(data, int(now * 1e9))
        for path, data in contents.items()
    }
