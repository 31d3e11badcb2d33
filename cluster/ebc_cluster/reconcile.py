"""`reconcile`: the shared files first, then this server's leaves.

The datastore is written before the disk, and sync.json last. A kill in between leaves a
state that the next run takes for "changed in the datastore".
"""

import time
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

import msgspec

from ebc_cluster import datastore
from ebc_cluster.datastore.envelope import StoredValue
from ebc_cluster.host import existing, phases, tokens
from ebc_cluster.host.member import Member
from ebc_cluster.pki import chain, disk, leaves, pem, renewal, shared
from ebc_cluster.pki.shared import Group
from ebc_cluster.pki.zones import Policy
from ebc_cluster.storage import mounts
from ebc_cluster.sync import election, k3s, record
from ebc_cluster.sync.decide import Force
from ebc_cluster.sync.merge import Files, Merged, examined, merge
from ebc_cluster.sync.record import File, Record, SyncState
from ebc_core.runtime import files, log, node, state
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient

_WAIT_WITH_FILES = 30.0  # kubelet waits for us, and a server with its CAs can start regardless.


class Request(NamedTuple):
    dry_run: bool = False
    force: Force = None
    spare_yellow: bool = False
    marker: str | None = None  # A file to create before anything on disk changes.
    rotate: frozenset[str] = frozenset()
    needs_datastore: bool = False


def reconcile(member: Member, request: Request) -> dict[str, Any]:
    """Returns the report."""
    mounts.require(member.settings.state)
    member.read_only = request.dry_run
    with nullcontext() if request.dry_run else files.lock(node.path(state.CLUSTER_DIRECTORY)):
        return _Run(member, request).run()


class _Run:
    def __init__(self, member: Member, request: Request) -> None:
        self._member, self._request = member, request
        self._groups = shared.groups(member.profile)
        # A record may name any path. Only the profile's are written.
        self._paths = {group.name: group.paths for group in self._groups}
        self._memory = SyncState.load()
        self._writer = disk.Writer(request.dry_run, request.marker)
        self._store = datastore.backend(member.settings)
        self._is_k3s_owned = False

    def run(self) -> dict[str, Any]:
        before = {group.name: self._read(group) for group in self._groups}
        self._check_rotation(before)
        merged = self._sync_record(before)
        tokens.warn_if_example(self._member.token)
        if merged is None:
            self._check_authorities(None, before)
        try:
            after = before if merged is None else self._restore(merged, before)
            red = self._renew_leaves(before, after)
        finally:
            self._writer.relabel()
        return {
            "dry_run": self._request.dry_run,
            "datastore": "unreachable" if merged is None else "in step",
            "steps": self._writer.steps,
            "changed": self._writer.changed,
            "next_red": min(red, default=None),
        }

    def _policy(self) -> Policy:
        return Policy(time.time(), self._request.spare_yellow, self._request.rotate)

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
        slot = StoredValue(store, record.KEY, self._member.token, Record)
        deadline = Deadline(min(node.timeout(), _WAIT_WITH_FILES) if can_do_without else None)
        try:
            while True:
                old = slot.read(deadline.seconds)
                merged = self._merge(old, before, deadline.seconds)
                self._check_authorities(merged, before)
                if request.dry_run:
                    return merged
                election.restore_mark(self._member, store, deadline.seconds)
                if merged.record == old:
                    return merged
                self._back_up(old, merged.record, before)
                if slot.swap(merged.record, deadline.seconds):
                    return merged
                log.info("another server wrote to the datastore first; looking again")
                if not deadline.remaining():
                    raise Transient(f"the record in the datastore {store.name} keeps changing")
        except Transient as failure:
            if not can_do_without:
                raise Failure(f"{failure}; nothing was changed") from None
            log.warn(f"{failure}; going on with the CAs on disk")
            return None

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
        is_protected = not request.force and (has_cluster or bool(existing.foreign(self._member)))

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
        memory.cluster, memory.datastore = merged.record.cluster, self._store.name
        if merged.is_adopting or self._request.force == "pull":
            memory.agreed, memory.generation = {}, 0
            self._save()  # From here on, a plain run finishes what this one began.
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
        policy = self._policy()
        red = renewal.review_authorities(member, issuers, policy.now, self._is_k3s_owned)
        outcomes = renewal.plan_leaves(member, issuers, memory.leaves, policy)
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
        return red + [outcome.zones.red for outcome in outcomes.values() if outcome.zones]

    def _save(self) -> None:
        if not self._request.dry_run:
            self._memory.save()


def _issuer(name: str, before: Files, after: Files) -> leaves.Issuer:
    path = f"{name}.crt"
    bundle, key = after[path].content, after.get(f"{name}.key")
    was_renewed = path in before and before[path].content != bundle
    certificates = pem.certificates(bundle)
    if b"PRIVATE KEY-----" in bundle:  # It must not reach a kubeconfig.
        bundle = b"".join(map(pem.dump_certificate, certificates))
    private = pem.private_key(key.content) if key else None
    return leaves.Issuer(bundle, chain.of(certificates), private, was_renewed)
