"""The claim: a lock in the datastore that lets one server at a time init the cluster or join it."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from msgspec import Struct, structs

from ebc_cluster.datastore.envelope import Unreadable
from ebc_cluster.host import phases
from ebc_cluster.host.member import Member
from ebc_cluster.sync import lease
from ebc_cluster.sync.records import BOOTSTRAP, Records
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure, describe_error


class Claim(Struct):
    founder: str | None = None  # The attempt that made the cluster ready.
    holder: str | None = None
    timeout: float = 0


def restore_mark(member: Member, records: Records) -> None:
    """Mark the cluster as ready again, if this server is in it and the datastore has forgotten.

    `forget` removes all servers as it clears the mark, and a removed server does not get here.
    """
    if (mark := phases.read(member)).phase != "finished":
        return
    stored, salt = records.value(BOOTSTRAP, Claim), records.pki.salt

    def change(claim: Claim | None) -> Claim | None:
        has_own_salt, stored.salt = stored.salt != salt, salt  # That costs each run a scrypt.
        if claim and claim.founder:
            return claim if has_own_salt and not claim.holder else None
        log.warn("the datastore has lost the mark that the cluster is ready; putting it back")
        return structs.replace(claim or Claim(), founder=mark.attempt)

    try:
        stored.update(change, records.seconds)
    except Unreadable as failure:  # Only new servers need it.
        log.warn(str(failure))


class Election:
    def __init__(self, member: Member, attempt: str) -> None:
        self._wait = lease.call_timeout()
        self._slot = Records(member, self._wait).value(BOOTSTRAP, Claim)
        self._attempt, self.token = attempt, member.token
        self._timeout = member.settings.bootstrap.claim_timeout
        self._observer = lease.Observer()
        self.lost = threading.Event()

    def look(self) -> Claim:
        """The record, without a holder whose claim has lapsed."""
        asked, claim = time.monotonic(), self._slot.read(self._wait) or Claim()
        has_lapsed = self._observer.has_lapsed(self._slot.raw, asked, claim.timeout)
        if has_lapsed and claim.holder not in (None, self._attempt):
            log.warn("another server's claim has lapsed")
            claim.holder = None
        return claim

    def take(self, seen: Claim) -> bool:
        """Try to take the claim. `seen` is what the last `look` returned."""
        if seen.holder not in (None, self._attempt):
            return False
        return self._slot.swap(Claim(seen.founder, self._attempt, self._timeout), self._wait)

    def renewing(self, is_init: bool) -> AbstractContextManager[None]:
        """Keep the claim. `lost` is set once another server is seen to have taken it."""

        def keep(claim: Claim) -> Claim | None:
            if claim.holder not in (None, self._attempt) or (is_init and claim.founder):
                self.lost.set()
                return None
            return Claim(claim.founder, self._attempt, self._timeout)

        return lease.renewing(
            "the claim", self._timeout, lambda: self.lost.is_set() or self._change(keep)
        )

    def mark_ready(self) -> bool:
        """False if another server has taken over."""
        ours = (None, self._attempt)
        claim = self._change(
            lambda c: None if c.founder or c.holder not in ours else Claim(self._attempt)
        )
        return claim.founder == self._attempt

    def release(self) -> None:
        """Give up the claim. If that fails, the claim lapses by itself."""
        try:
            self._change(lambda c: Claim(c.founder) if c.holder == self._attempt else None)
        except (Failure, OSError) as error:
            log.warn(f"the claim is not released: {describe_error(error)}")

    def adopt(self) -> None:
        """Mark as ready a cluster that no server of ours has initialised."""
        self._change(lambda claim: None if claim.founder else Claim(self._attempt))

    def forget(self) -> None:
        """Clear the mark that the cluster is ready."""
        self._change(lambda claim: Claim() if claim.founder else None)

    def _change(self, change: Callable[[Claim], Claim | None]) -> Claim:
        """Apply `change` by compare-and-swap, unless it returns None. Returns the result."""
        return self._slot.update(lambda claim: change(claim or Claim()), self._wait) or Claim()
