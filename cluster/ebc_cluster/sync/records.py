"""The datastore's four records, opened with a server's token, also in the middle of its change.

`pki` decides which token is the cluster's. `rotate-token` writes it first, under the new token and
with the old one inside, so that the new token opens every record from that one write on. Whoever
has the new token then encrypts the other records anew, and removes the old token.

Servers remember the retired tokens. To them, a `pki` under one of those counts as lost.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import msgspec

from ebc_cluster import datastore
from ebc_cluster.datastore.envelope import StoredValue, WrongToken, unseal
from ebc_cluster.host import tokens
from ebc_cluster.host.member import Member
from ebc_cluster.pki import shared
from ebc_cluster.sync.merge import is_another_cluster
from ebc_cluster.sync.record import KEY, Record, SyncState, TokenChange, pass_on_retirements
from ebc_core import state
from ebc_core.runtime import deadline, node
from ebc_core.runtime.errors import Failure

BOOTSTRAP, SERVERS, RESTART = OTHER_KEYS = "bootstrap", "servers", "restart"
_Value = TypeVar("_Value")


class Removed(Failure):
    def __init__(self) -> None:
        super().__init__(
            "this server was removed from its cluster, so it takes no new keys and changes "
            "nothing. Run `ebc-cluster leave` here, or `ebc-cluster adopt --force` if that was a "
            "mistake. After a restore on another server, `ebc-cluster reconcile` has it join again"
        )


class _RefusedToken(msgspec.Struct):
    fingerprint: str


class Records:
    def __init__(self, member: Member, seconds: float | None = None) -> None:
        """`seconds` is how long each call may wait for the datastore."""
        self._member, self.seconds = member, seconds

    # The URL and the token may be in a store of secrets, which gets as long as the datastore.
    @cached_property
    def store(self) -> datastore.Backend:
        with deadline.at_most(self.seconds or math.inf):
            return datastore.backend(self._member.settings, self._member.datastore_url)

    @cached_property
    def pki(self) -> StoredValue[Record]:
        with deadline.at_most(self.seconds or math.inf):
            return StoredValue(self.store, KEY, self._member.token, Record)

    def value(self, key: str, kind: type[_Value]) -> StoredValue[_Value]:
        """One of the other records. Call `read_pki` first if you may create it."""
        value = StoredValue(self.store, key, self._member.token, kind)
        value.salt = self.pki.salt  # With one salt, a run computes scrypt only once.
        value.old_tokens = self._old_tokens
        return value

    def _old_tokens(self) -> list[str]:
        # Not through self.pki, whose next swap must compare with what its caller has read.
        record = Records(self._member, self.seconds).read_pki()
        change = record and record.token_change
        latest = [change.old_token] if change and change.old_token else []
        return [*latest, *reversed(SyncState.load().retired_tokens)]

    def read_pki(self) -> Record | None:
        """Return the record, or None if it is lost. A token that it has refused gets an error."""
        try:
            record = self.pki.read(self.seconds)
        except WrongToken as wrong:
            if self._is_under_retired_token():
                record = None
            elif wrong.version == 1:  # No token has been rotated.
                raise
            else:
                self.remember_refusal()
                raise WrongToken(
                    f"{wrong}. {self._advice()}. If the datastore was restored from before that "
                    "change, run `rotate-token` again with the old token as --token-file",
                    wrong.version,
                ) from None
        if refused := state.read_struct(state.CLUSTER_REFUSED, _RefusedToken):
            self._check_refused_token(record, refused)
        return record

    def _is_under_retired_token(self) -> bool:
        """Tell whether `pki` is from a backup, or from a server that has missed `rotate-token`."""
        retired = SyncState.load().retired_tokens
        for token in reversed(retired):
            with suppress(WrongToken):
                found = unseal(self.pki.raw or b"", KEY, token, Record)[0]
                is_older = len(found.retired_tokens) < len(retired)
                return is_older and not self.is_another_cluster(found)
        return False

    def _check_refused_token(self, record: Record | None, refused: _RefusedToken) -> None:
        retired = SyncState.load().retired_tokens
        is_outdated = record is None or (
            retired[-1:] == [self._member.token] and len(record.retired_tokens) < len(retired)
        )
        if is_outdated and refused.fingerprint == self._fingerprint():
            raise Failure(
                f"the datastore {self.store.name} has lost its records, and is not refilled with a "
                f"token that it has refused before. {self._advice()}. If this token is the right "
                f"one, remove {node.path(state.CLUSTER_REFUSED)}"
            )
        if record and not self._member.read_only:
            state.remove(state.CLUSTER_REFUSED)

    def require_pki(self, may_be_removed: bool = False) -> Record:
        """Return the record of this server's own cluster."""
        if (record := self.read_pki()) is None:
            fault = "is under a retired token" if self.pki.raw else "holds no cluster"
            raise Failure(
                f"the datastore {self.store.name} {fault}; run `ebc-cluster reconcile` on a "
                "server that has the CAs"
            )
        self.refuse_another_cluster(record)
        if not may_be_removed and SyncState.load().is_removed(record):
            raise Removed
        return record

    def remember(self, record: Record) -> None:
        """Keep the record's retired tokens and removed servers on this server's disk too."""
        pass_on_retirements(record, synced := SyncState.load())
        if not self._member.read_only:
            synced.save()

    def is_another_cluster(self, record: Record) -> bool:
        return is_another_cluster(record, SyncState.load(), shared.groups(self._member.profile))

    def refuse_another_cluster(self, record: Record | None) -> None:
        """Two clusters may have the same token, so a record that opens need not be ours."""
        if record and self.is_another_cluster(record):
            raise Failure(
                f"the datastore {self.store.name} holds another cluster's CAs; correct "
                "cluster.datastore, or see `ebc-cluster reconcile --dry-run`"
            )

    def remember_refusal(self) -> None:
        if not self._member.read_only:
            state.write_struct(state.CLUSTER_REFUSED, _RefusedToken(self._fingerprint()))

    def _fingerprint(self) -> str:
        return tokens.derive(self._member.token, b"early-boot-config refused token 1").hex()

    def _advice(self) -> str:
        place = self._member.token_place
        is_setting = place == "cluster.token"
        where = f"set {place} to the new token" if is_setting else f"write the new token to {place}"
        return f"If `ebc-cluster rotate-token` was run, {where}; this server keeps its files"

    def finish_encrypting(self, record: Record) -> None:
        """Bring the other records under the new token, if a change of token has left that open."""
        if not (record.token_change and record.token_change.old_token):
            return
        for key in OTHER_KEYS:
            self.value(key, msgspec.Raw).update(lambda same: same, self.seconds)
        self.update_token_change(lambda change: TokenChange("", change.old_join_ids))

    def update_token_change(self, change: Callable[[TokenChange], TokenChange]) -> None:
        def update(record: Record | None) -> Record | None:
            if not record or not record.token_change:
                return None
            record.token_change = change(record.token_change)
            record.generation += 1
            return record

        self.pki.update(update, self.seconds)
