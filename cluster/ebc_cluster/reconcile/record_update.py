"""The first part of a server's `reconcile`: the new record, checked and written to the datastore.

Nothing here changes a file of the PKI.
"""

import time
from collections.abc import Mapping

from ebc_cluster import datastore
from ebc_cluster.guards import founding
from ebc_cluster.host import existing, phases, tokens
from ebc_cluster.host.member import Member
from ebc_cluster.pki import chain, disk, leaves, listing, pem, renewal, shared
from ebc_cluster.pki.shared import Group
from ebc_cluster.pki.zones import Policy
from ebc_cluster.reconcile.request import Request
from ebc_cluster.sync import election, k3s, servers
from ebc_cluster.sync.decide import Force
from ebc_cluster.sync.merge import Files, Merged, examined, merge
from ebc_cluster.sync.record import Record, SyncState, TokenChange
from ebc_cluster.sync.records import Records, Removed
from ebc_core.runtime import log, node
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient
from ebc_core.sections.cluster import source_of

_WAIT_WITH_FILES = 30.0  # kubelet waits for us, and a server with its CAs can start regardless.
_WAIT_WHEN_EXPIRED = 2.0  # Its services are down until we have renewed its leaves.


class RecordUpdate:
    def __init__(
        self,
        member: Member,
        request: Request,
        records: Records,
        memory: SyncState,
        writer: disk.Writer,
    ) -> None:
        self._member, self._request, self._records = member, request, records
        self._memory, self._writer = memory, writer
        self._groups = shared.groups(member.profile)
        self.is_k3s_owned = False  # Known once `run` has reached the datastore.

    def run(self, before: Mapping[str, Files]) -> Merged | None:
        """Bring the record up to date with `before`, the files on disk.

        Returns None if the datastore is unreachable and those files suffice.
        """
        self._check_rotation(before)
        merged = self._write_record(before)
        if merged or not source_of(self._member.settings.token):  # Its store may be down.
            tokens.warn_if_example(self._member.token)
        if merged is None:
            self._check_authorities(None, before)
        return merged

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

    def _write_record(self, before: Mapping[str, Files]) -> Merged | None:
        request = self._request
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
                self._check_membership(old)
                merged = self._merge(old, before, deadline.seconds)
                self._check_authorities(merged, before)
                if request.dry_run:
                    return merged
                election.restore_mark(self._member, records)
                if merged.record == old:
                    return merged
                self._back_up(old, merged.record, before)
                if old is None and records.pki.raw:
                    log.warn(
                        "the datastore has gone back to a retired token; replacing its records"
                    )
                if records.pki.swap(merged.record, deadline.seconds):
                    return merged
                log.info("another server wrote to the datastore first; looking again")
                if not deadline.remaining():
                    name = records.store.name
                    raise Transient(f"the record in the datastore {name} keeps changing")
        except Transient as failure:
            if not can_do_without:
                raise Failure(f"{failure}; nothing was changed") from None
            log.warn(f"{failure}; going on with the CAs on disk")
            return None

    def _check_membership(self, old: Record | None) -> None:
        """Refuse a removed server. One that has no part in the cluster starts as a new one."""
        memory = self._memory
        if not memory.is_removed(old):
            return
        if existing.is_in_cluster(self._member) and not self._request.share_only:
            if old and not self._records.is_another_cluster(old):
                self._records.remember(old)
            raise Removed
        memory.server_id = memory.name = ""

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
        for name in () if self.is_k3s_owned else self._member.profile.cas:
            own = before[name]
            issuer = issuer_for(name, own, merged.record.entries[name].files if merged else own)
            is_new = merged is not None and merged.verdicts[name].action != "keep"
            renewal.check_authority(self._member, name, issuer, time.time(), is_new)

    def _merge(self, old: Record | None, before: Mapping[str, Files], wait: float) -> Merged:
        settings, request, store = self._member.settings, self._request, self._records.store
        has_cluster = phases.read(self._member).phase in ("initialised", "finished")
        has_cluster = has_cluster or request.share_only or bool(existing.foreign(self._member))

        def merged(theirs: Record | None, force: Force, policy: Policy | None) -> Merged:
            groups, memory, is_protected = self._groups, self._memory, has_cluster and not asked
            return merge(groups, before, theirs, memory, store.name, force, policy, is_protected)

        asked = request.force
        is_own_datastore = self._memory.datastore == store.name
        if old and not asked and is_own_datastore and self._records.is_another_cluster(old):
            asked = founding.winning_side(self._member, old, servers.read(self._records))
        if settings.profile == "k3s":
            both = self._member.token, self._member.token_as_given
            theirs = datastore.call(store, lambda: k3s.files(store.k3s_rows(), both), wait)
            self.is_k3s_owned = theirs is not None
            if theirs is not None:
                if request.force == "push" or request.rotate:
                    raise Failure("k3s's own record rules these files; use `k3s certificate`")
                return merged(k3s.mirrored(self._groups, theirs, old), "pull", None)
        if old is None and not self._memory.cluster and self._member.token == tokens.EXAMPLE:
            raise tokens.ExampleToken
        result = merged(old, asked, request.policy())
        if old is None:
            self._check_refill(result, has_cluster)
        return result

    def _check_refill(self, merged: Merged, has_cluster: bool) -> None:
        member, record, store = self._member, merged.record, self._records.store
        if self._request.force != "push":
            for text in founding.against_filling(
                member, merged, self._memory, store.name, has_cluster
            ):
                raise Failure(f"{text}. `ebc-cluster reconcile --push` fills it regardless")
        if record.retired_tokens:  # The other records may be under one of those.
            join_ids = record.token_change.old_join_ids if record.token_change else []
            record.token_change = TokenChange(record.retired_tokens[-1], join_ids)

    def _back_up(self, old: Record | None, new: Record, before: Mapping[str, Files]) -> None:
        """Back up the files that the new record drops, unless the disk has a copy of them."""
        own_paths = {group.name: group.paths for group in self._groups}
        for name, entry in old.entries.items() if old else ():
            for path, file in entry.files.items():
                kept = (new.entries[name].files.get(path), before.get(name, {}).get(path))
                is_ours = path in own_paths.get(name, ())
                if is_ours and file.content not in (each.content for each in kept if each):
                    self._writer.back_up(f"datastore/{path}", file.content)


def issuer_for(name: str, before: Files, after: Files) -> leaves.Issuer:
    path = f"{name}.crt"
    bundle, key = after[path].content, after.get(f"{name}.key")
    was_renewed = path in before and before[path].content != bundle
    return leaves.issuer_of(bundle, key.content if key else None, was_renewed)
