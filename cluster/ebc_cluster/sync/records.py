"""The datastore's four records, opened with a server's token, also in the middle of its change.

`pki` decides which token is the cluster's. `rotate-token` writes it first, under the new token and
with the old one inside, so that the new token opens every record from that one write on. Whoever
has the new token then encrypts the other records anew, and removes the old token.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import msgspec

from ebc_cluster import datastore
from ebc_cluster.datastore.envelope import StoredValue, WrongToken
from ebc_cluster.host import tokens
from ebc_cluster.host.member import Member
from ebc_cluster.pki import shared
from ebc_cluster.sync.merge import is_another_cluster
from ebc_cluster.sync.record import KEY, Record, SyncState, TokenChange
from ebc_core import state
from ebc_core.runtime import deadline, node
from ebc_core.runtime.errors import Failure

BOOTSTRAP, SERVERS, RESTART = OTHER_KEYS = "bootstrap", "servers", "restart"
_Value = TypeVar("_Value")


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
        value.old_token = self._old_token
        return value

    def _old_token(self) -> str | None:
        # Not through self.pki, whose next swap must compare with what its caller has read.
        record = Records(self._member, self.seconds).read_pki()
        return record.token_change.old_token if record and record.token_change else None

    def read_pki(self) -> Record | None:
        """A token that the record has refused never gets to see an empty datastore as empty."""
        try:
            record = self.pki.read(self.seconds)
        except WrongToken as wrong:
            if wrong.version == 1:  # No token has been rotated.
                raise
            self.remember_refusal()
            raise WrongToken(f"{wrong}. {self._advice()}", wrong.version) from None
        refused = state.read_struct(state.CLUSTER_REFUSED, _RefusedToken)
        if refused and record is None and refused.fingerprint == self._fingerprint():
            raise Failure(
                f"the datastore {self.store.name} is empty, and is not refilled with a token that "
                f"it has refused before. {self._advice()}. If this token is the right one, remove "
                f"{node.path(state.CLUSTER_REFUSED)}"
            )
        if refused and record and not self._member.read_only:
            state.remove(state.CLUSTER_REFUSED)
        return record

    def require_pki(self) -> Record:
        """The record of this server's own cluster."""
        if (record := self.read_pki()) is None:
            raise Failure(
                f"the datastore {self.store.name} holds no cluster; run `ebc-cluster reconcile` "
                "on a server that has the CAs"
            )
        self.refuse_another_cluster(record)
        return record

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
