"""`reconcile`: the shared files first, then this server's leaves.

The datastore is written before the disk, and sync.json last. A kill in between leaves a
state that the next run takes for "changed in the datastore".
"""

import math
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import msgspec

from ebc_cluster import announce, datastore
from ebc_cluster.host import existing, phases, tokens
from ebc_cluster.host.member import Member, refuse_if_left
from ebc_cluster.kubernetes import control_plane, kubelet
from ebc_cluster.kubernetes.worker import Worker
from ebc_cluster.pki import chain, disk, leaves, listing, pem, renewal, shared
from ebc_cluster.pki.shared import Group
from ebc_cluster.pki.zones import Policy
from ebc_cluster.storage import mounts
from ebc_cluster.sync import election, k3s
from ebc_cluster.sync.decide import Force
from ebc_cluster.sync.merge import Files, Merged, examined, merge
from ebc_cluster.sync.record import File, Record, SyncState, TokenChange
from ebc_cluster.sync.records import Records
from ebc_core.runtime import files, log, node, state
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient

_WAIT_WITH_FILES = 30.0  # kubelet waits for us, and a server with its CAs can start regardless.
_WAIT_WHEN_EXPIRED = 2.0  # Its services are down until we have renewed its leaves.


class Request(NamedTuple):
    dry_run: bool = False
    force: Force = None
    spare_yellow: bool = False
    marker: str | None = None  # A file to create before anything on disk changes.
    rotate: frozenset[str] = frozenset()
    needs_datastore: bool = False
    share_only: bool = False  # Put this server's files in the datastore, and write none of them.


def exclusively(dry_run: bool = False) -> AbstractContextManager[None]:
    """Held by whoever changes this node's PKI files or its sync.json."""
    return nullcontext() if dry_run else files.lock(node.path(state.CLUSTER_DIRECTORY))


def reconcile(member: Member, request: Request) -> dict[str, Any]:
    """Returns the report."""
    if not request.share_only:
        mounts.require(member.settings.state)
    member.read_only = request.dry_run
    with exclusively(request.dry_run):
        refuse_if_left()
        return _Run(member, request).run() if member.is_server else _on_worker(member, request)


def _report(
    request: Request, writer: disk.Writer, synced: SyncState, check_soon: bool, **fields: Any
) -> dict[str, Any]:
    report = {"dry_run": request.dry_run, "datastore": None, "steps": writer.steps}
    report |= {"changed": writer.changed, "next_red": None} | fields
    if request.marker:  # The watcher asks.
        report["restart_due"] = synced.step_running != synced.step_written
        report["check_soon"] = check_soon
    return report


def _on_worker(member: Member, request: Request) -> dict[str, Any]:
    """An API that does not answer is no failure: kubelet must be able to start without it."""
    synced, writer = SyncState.load(), disk.Writer(request.dry_run, None)
    worker = None
    try:
        if state.exists(kubelet.KUBECONFIG):
            (worker := Worker(member)).follow(synced, writer, request.dry_run)
    except Failure as failure:
        log.warn(f"{failure}; this worker will look for new CAs again later")
    finally:
        writer.relabel()
    return _report(request, writer, synced, bool(worker and worker.is_rekeying))


class _Run:
    def __init__(self, member: Member, request: Request) -> None:
        self._member, self._request = member, request
        self._groups = shared.groups(member.profile)
        # A record may name any path. Only the profile's are written.
        self._paths = {group.name: group.paths for group in self._groups}
        self._memory = SyncState.load()
        self._writer = disk.Writer(request.dry_run, request.marker)
        self._records = Records(member)
        self._store = self._records.store
        self._is_k3s_owned = False

    def run(self) -> dict[str, Any]:
        before = {group.name: self._read(group) for group in self._groups}
        self._check_rotation(before)
        merged = self._sync_record(before)
        tokens.warn_if_example(self._member.token)
        if merged is None:
            self._check_authorities(None, before)
        is_new = not self._memory.cluster and not any(before.values())
        red: list[float] = []
        try:
            after = before if merged is None else self._restore(merged, before)
            if not self._request.share_only:
                red = self._renew_leaves(before, after)
        finally:
            self._writer.relabel()
        check_soon = any(each.stage != "drop" for each in self._memory.rekeys.values())
        if merged and not self._request.dry_run:
            step = 0 if self._request.share_only else merged.record.step
            announce.note_step(self._member, self._memory, step, is_new)
            check_soon |= not announce.to_all(
                self._member, self._records, merged.record, self._memory
            )
        found = "unreachable" if merged is None else "in step"
        fields = {"datastore": found, "next_red": min(red, default=None)}
        return _report(self._request, self._writer, self._memory, check_soon, **fields)

    def _policy(self) -> Policy:
        request = self._request
        return Policy(time.time(), request.spare_yellow, request.rotate, not request.share_only)

    def _read(self, group: Group) -> Files:
        found = {path: disk.content(self._member.path(path)) for path in group.paths}
        return {
            path: File(data, disk.mtime_ns(self._member.path(path)))
            for path, data in found.items()
            if data is not None
        }

    def _check_rotation(self, before: Mapping[str, Files]) -> None:
        for group in self._groups if self._request.rotate else ():
            copy = examined(group, before[group.name])
            if copy.problem or group.name not in self._member.profile.cas:
                continue
            if time.time() < copy.validity[0]:
                raise Failure(f"the clock reads earlier than {group.name}'s start; set it first")
            issued = {n for n, spec in leaves.declared(self._member) if spec.issuer == group.name}
            agreed, rotate = self._memory.agreed.get(group.name), self._request.rotate
            is_external = copy.is_external and (not agreed or agreed.digest == copy.digest)
            if is_external and (group.name in rotate or rotate <= issued):
                raise Failure(f"{group.name} is an external CA, with no key here; renew with that")
            is_ours = chain.is_self_signed(pem.certificate(copy.files[group.paths[1]]))
            if group.name in self._request.rotate and not is_ours:
                raise Failure(f"{group.name} was signed by another CA; have that one renew it")

    def _sync_record(self, before: Mapping[str, Files]) -> Merged | None:
        """Update the record. None if the datastore is unreachable and the disk's files suffice."""
        request, store = self._request, self._store
        can_do_without = not (
            request.force
            or request.needs_datastore
            or request.rotate.intersection(self._member.profile.cas)
            or not all(self._is_sound(group, before[group.name]) for group in self._groups)
        )
        deadline, records = Deadline(self._short_wait() if can_do_without else None), self._records
        records.seconds = deadline.seconds
        try:
            while True:
                old = records.read_pki()
                merged = self._merge(old, before, deadline.seconds)
                self._check_authorities(merged, before)
                if request.dry_run:
                    return merged
                election.restore_mark(self._member, records, deadline.seconds)
                if merged.record == old:
                    return merged
                self._back_up(old, merged.record, before)
                if records.pki.swap(merged.record, deadline.seconds):
                    return merged
                log.info("another server wrote to the datastore first; looking again")
                if not deadline.remaining():
                    raise Transient(f"the record in the datastore {store.name} keeps changing")
        except Transient as failure:
            if not can_do_without:
                raise Failure(f"{failure}; nothing was changed") from None
            log.warn(f"{failure}; going on with the CAs on disk")
            return None

    def _short_wait(self) -> float:
        has_expired = any(row["zone"] == "expired" for row in listing.collect(self._member))
        return min(node.timeout(), _WAIT_WHEN_EXPIRED if has_expired else _WAIT_WITH_FILES)

    def _is_sound(self, group: Group, own: Files) -> bool:
        copy, agreed = examined(group, own), self._memory.agreed.get(group.name)
        if copy.is_external and agreed and agreed.digest != copy.digest:
            return False  # The key may have been lost.
        return group.spec is None or (not copy.problem and (not agreed or agreed.key == copy.key))

    def _check_authorities(self, merged: Merged | None, before: Mapping[str, Files]) -> None:
        """Refuse unfit CAs before they are used or shared. Those of k3s are not checked."""
        for name in () if self._is_k3s_owned else self._member.profile.cas:
            own = before[name]
            issuer = _issuer(name, own, merged.record.entries[name].files if merged else own)
            is_new = merged is not None and merged.verdicts[name].action != "keep"
            renewal.check_authority(self._member, name, issuer, time.time(), is_new)

    def _merge(self, old: Record | None, before: Mapping[str, Files], wait: float) -> Merged:
        settings, request, store = self._member.settings, self._request, self._store
        has_cluster = phases.read(self._member).phase in ("initialised", "finished")
        has_cluster = has_cluster or request.share_only or bool(existing.foreign(self._member))
        is_protected = has_cluster and not request.force

        def merged(theirs: Record | None, force: Force, policy: Policy | None) -> Merged:
            groups, memory = self._groups, self._memory
            return merge(groups, before, theirs, memory, store.name, force, policy, is_protected)

        if settings.profile == "k3s":
            both = self._member.token, (settings.token or "").strip()
            theirs = datastore.call(store, lambda: k3s.files(store.k3s_rows(), both), wait)
            self._is_k3s_owned = theirs is not None
            if theirs is not None:
                if request.force == "push" or request.rotate:
                    raise Failure("k3s's own record rules these files; use `k3s certificate`")
                return merged(k3s.mirrored(self._groups, theirs, old), "pull", None)
        if old is None and not self._memory.cluster and self._member.token == tokens.EXAMPLE:
            raise tokens.ExampleToken
        return merged(old, request.force, self._policy())

    def _back_up(self, old: Record | None, new: Record, before: Mapping[str, Files]) -> None:
        """Back up the files that the new record drops, unless the disk has a copy of them."""
        for name, entry in old.entries.items() if old else ():
            for path, file in entry.files.items():
                kept = (new.entries[name].files.get(path), before.get(name, {}).get(path))
                is_ours = path in self._paths.get(name, ())
                if is_ours and file.content not in (each.content for each in kept if each):
                    self._writer.back_up(f"datastore/{path}", file.content)

    def _restore(self, merged: Merged, before: Mapping[str, Files]) -> dict[str, Files]:
        memory, after = self._memory, dict(before)
        if self._request.share_only and any(v.action == "pull" for v in merged.verdicts.values()):
            return after  # The disk is not in step, so the next run must be a first run.
        memory.cluster, memory.datastore = merged.record.cluster, self._store.name
        memory.rekeys, change = merged.record.rekeys, merged.record.token_change
        memory.token_change = change and TokenChange("", change.old_join_ids)
        if merged.is_adopting:
            memory.peers = {}
        if merged.is_adopting or self._request.force == "pull":
            memory.agreed, memory.generation = {}, 0
            self._save()  # From here on, a plain run finishes what this one began.
        if self._has_rekeyed_kubernetes():  # Before controller-manager can meet a bundle.
            bundle = merged.record.entries["ca"].files["ca.crt"].content
            self._write_for_rekey(control_plane.signing_files(self._member, bundle))
        for name, (action, reason) in merged.verdicts.items():
            if action == "skip":
                if reason:
                    log.warn(f"{reason}, so it is not shared")
                continue
            if self._is_k3s_owned and reason == "asked for":
                reason = "k3s's record differs"
            stored = merged.record.entries[name].files
            after[name] = {path: stored[path] for path in stored if path in self._paths[name]}
            for path, file in after[name].items():
                own, place = before[name].get(path), self._member.path(path)
                if own is None or own.content != file.content:
                    self._writer.write(place, file.content, min(max(file.timestamp, 0), 2**63 - 1))
                    self._writer.note(action, place, reason)
                elif action == "push":
                    self._writer.note(action, place, reason)
                else:
                    log.debug(f"keep {place}: it is in step")
        memory.agreed |= merged.agreed
        memory.generation = merged.record.generation
        self._save()
        return after

    def _renew_leaves(self, before: Mapping[str, Files], after: Mapping[str, Files]) -> list[float]:
        """Returns when each certificate turns red."""
        member, memory = self._member, self._memory
        issuers = {n: _issuer(n, before[n], after[n]) for n in member.profile.cas if after[n]}
        for name in issuers.keys() & memory.rekeys.keys():
            old = [pem.certificate(each) for each in memory.rekeys[name].old_keys.values()]
            issuers[name] = issuers[name]._replace(predecessors=old)
        policy = self._policy()
        red = renewal.review_authorities(member, issuers, policy.now, self._is_k3s_owned)
        outcomes = renewal.plan_leaves(member, issuers, memory.leaves, policy)
        ends = [each.old_end for each in outcomes.values() if each.old_end is not None]
        if ends and self._request.marker:
            memory.running_until = min(*ends, memory.running_until or math.inf)
            self._save()
        for name, outcome in outcomes.items():
            if (last := memory.leaves.get(name)) and last.server != outcome.requested.server:
                # After a kill, the server that we wrote must not pass for an operator's edit.
                memory.leaves[name] = msgspec.structs.replace(last, server="")
                self._save()
            for path, data in outcome.files.items():
                self._writer.write(path, data)
                self._writer.note("issue", path, outcome.reason or "")
        memory.leaves |= {name: outcome.requested for name, outcome in outcomes.items()}
        self._save()
        if self._has_rekeyed_kubernetes():
            self._write_for_rekey(control_plane.kubelet_files(issuers["ca"]))
        return red + [outcome.zones.red for outcome in outcomes.values() if outcome.zones]

    def _has_rekeyed_kubernetes(self) -> bool:
        is_kubeadm = control_plane.is_kubeadm(self._member) and not self._request.share_only
        # After `--pull` the record may know of no rekey, though our manifest still shows one.
        has_rekeyed = "ca" in self._memory.rekeys or control_plane.has_signing_file(self._member)
        return is_kubeadm and has_rekeyed

    def _write_for_rekey(self, contents: Mapping[str, bytes]) -> None:
        for path, data in contents.items():
            self._writer.write(path, data)
            self._writer.note("rekey", path, "it must follow the keys of ca")

    def _save(self) -> None:
        if not self._request.dry_run:
            self._memory.save()


def _issuer(name: str, before: Files, after: Files) -> leaves.Issuer:
    path = f"{name}.crt"
    bundle, key = after[path].content, after.get(f"{name}.key")
    was_renewed = path in before and before[path].content != bundle
    return leaves.issuer_of(bundle, key.content if key else None, was_renewed)
