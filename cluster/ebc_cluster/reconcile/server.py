"""A server's `reconcile`: the shared files first, then its own leaves.

The datastore is written before the disk, and sync.json last. A kill in between leaves a
state that the next run takes for "changed in the datastore".
"""

import math
from collections.abc import Mapping
from typing import Any

import msgspec

from ebc_cluster.host import existing
from ebc_cluster.host.member import Member
from ebc_cluster.kubernetes import control_plane, running
from ebc_cluster.pki import disk, pem, renewal, shared
from ebc_cluster.pki.shared import Group
from ebc_cluster.reconcile import announce
from ebc_cluster.reconcile.record_update import RecordUpdate, issuer_for
from ebc_cluster.reconcile.request import Request, make_report
from ebc_cluster.sync.merge import Files, Merged
from ebc_cluster.sync.record import File, SyncState, TokenChange, pass_on_retirements
from ebc_cluster.sync.records import Records
from ebc_core.runtime import log


def files_on_disk(member: Member, group: Group) -> Files:
    found = {path: disk.content(member.path(path)) for path in group.paths}
    return {
        path: File(data, disk.mtime_ns(member.path(path)))
        for path, data in found.items()
        if data is not None
    }


class ServerRun:
    def __init__(self, member: Member, request: Request) -> None:
        self._member, self._request = member, request
        self._groups = shared.groups(member.profile)
        # A record may name any path. Only the profile's are written.
        self._paths = {group.name: group.paths for group in self._groups}
        self._memory = SyncState.load()
        self._writer = disk.Writer(request.dry_run, request.marker)
        self._records = Records(member)
        self._update = RecordUpdate(member, request, self._records, self._memory, self._writer)

    def run(self) -> dict[str, Any]:
        before = {group.name: files_on_disk(self._member, group) for group in self._groups}
        merged = self._update.run(before)
        is_new = not self._memory.cluster and not any(before.values())
        red: list[float] = []
        try:
            after = before if merged is None else self._write_shared_files(merged, before)
            if not self._request.share_only:
                red = self._renew_leaves(before, after)
        finally:
            self._writer.relabel()
        check_soon = any(each.stage != "drop" for each in self._memory.rekeys.values())
        if merged and not self._request.dry_run:
            step = 0 if self._request.share_only else merged.record.step
            announce.note_step(self._member, self._memory, step, is_new)
            check_soon |= not announce.to_all(
                self._member, self._records, merged.record, self._memory, bool(self._request.marker)
            )
        found = "unreachable" if merged is None else "in step"
        fields = {"datastore": found, "next_red": min(red, default=None)}
        return make_report(self._request, self._writer, self._memory, check_soon, **fields)

    def _write_shared_files(self, merged: Merged, before: Mapping[str, Files]) -> dict[str, Files]:
        memory, after = self._memory, dict(before)
        if self._request.share_only and any(v.action == "pull" for v in merged.verdicts.values()):
            return after  # The disk is not in step, so the next run must be a first run.
        memory.cluster, memory.datastore = merged.record.cluster, self._records.store.name
        for name, rekey in merged.record.rekeys.items():
            last = memory.rekeys.get(name, rekey)
            if last.new_key_id != rekey.new_key_id and last.step >= rekey.step:
                memory.step_running = 0  # A restored datastore has used the same step twice.
        memory.rekeys, change = merged.record.rekeys, merged.record.token_change
        memory.token_change = change and TokenChange("", change.old_join_ids)
        if merged.is_adopting:
            memory.peers, memory.peer_ids, memory.retired_tokens = {}, {}, []
        pass_on_retirements(merged.record, memory)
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
            if self._update.is_k3s_owned and reason == "asked for":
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
        issuers = {n: issuer_for(n, before[n], after[n]) for n in member.profile.cas if after[n]}
        for name in issuers.keys() & memory.rekeys.keys():
            old = [pem.certificate(each) for each in memory.rekeys[name].old_keys.values()]
            issuers[name] = issuers[name]._replace(predecessors=old)
        policy = self._request.policy()
        red = renewal.review_authorities(member, issuers, policy.now, self._update.is_k3s_owned)
        outcomes = renewal.plan_leaves(member, issuers, memory.leaves, policy)
        ends = [each.old_end for each in outcomes.values() if each.old_end is not None]
        if ends and self._are_services_running():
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

    def _are_services_running(self) -> bool:
        """Tell whether this run comes after their start. At a boot, it comes before."""
        is_later = self._request.marker or self._request.rotate
        is_running = is_later or running.is_api_server_up(self._member)
        return bool(is_running) and existing.is_in_cluster(self._member)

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
