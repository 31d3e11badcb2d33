"""The claim: a lock in the datastore that lets one server at a time init the cluster or join it.

The holder keeps rewriting the record. Another server takes over when it has itself watched the
record stand still for the holder's timeout, so no two clocks are ever compared.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from ebc_cluster import datastore
from ebc_cluster.datastore.envelope import StoredValue
from ebc_cluster.host import phases
from ebc_cluster.host.member import Member
from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure, describe_error

KEY = "bootstrap"
_RENEWALS = 6  # In one timeout.
_LONGEST_CALL = 10.0


class Claim(Struct):
    founder: str | None = None  # The attempt that made the cluster ready.
    holder: str | None = None
    timeout: float = 0


def restore_mark(member: Member, store: datastore.Backend, wait: float) -> None:
    """Put back a lost `bootstrap` record, or the next new server would init a second cluster."""
    mark = phases.read(member)
    if mark.phase != "finished" or datastore.call(store, lambda: store.get(KEY), wait) is not None:
        return
    if StoredValue(store, KEY, member.token, Claim).swap(Claim(mark.attempt), wait):
        log.warn("the datastore had lost the mark that the cluster is ready; put it back")


class Election:
    def __init__(self, member: Member, attempt: str) -> None:
        self._slot = StoredValue(datastore.backend(member.settings), KEY, member.token, Claim)
        self._attempt, self.token = attempt, member.token
        self._timeout = member.settings.bootstrap.claim_timeout
        self._wait = min(node.timeout(), _LONGEST_CALL)
        self._still_since = self._last_look = 0.0
        self.lost = threading.Event()

    def look(self) -> Claim:
        """The record, without a holder whose claim has lapsed."""
        before, asked = self._slot.raw, time.monotonic()
        claim = self._slot.read(self._wait) or Claim()
        now = time.monotonic()
        # While we could not see the datastore, perhaps the holder could not either.
        was_blind = now - min(asked, self._last_look) > claim.timeout / 2 + 1
        if self._slot.raw != before or was_blind:
            self._still_since = now
        self._last_look = now
        if claim.holder not in (None, self._attempt) and asked - self._still_since > claim.timeout:
            log.warn("another server's claim has lapsed")
            claim.holder = None
        return claim

    def take(self, seen: Claim) -> bool:
        """Try to take the claim. `seen` is what the last `look` returned."""
        if seen.holder not in (None, self._attempt):
            return False
        return self._slot.swap(Claim(seen.founder, self._attempt, self._timeout), self._wait)

    @contextmanager
    def renewing(self, is_init: bool) -> Iterator[None]:
        """Keep the claim. `lost` is set once another server is seen to have taken it."""
        done = threading.Event()

        def keep(claim: Claim) -> Claim | None:
            if claim.holder not in (None, self._attempt) or (is_init and claim.founder):
                self.lost.set()
                return None
            return Claim(claim.founder, self._attempt, self._timeout)

        def renew() -> None:
            while not done.wait(self._timeout / _RENEWALS) and not self.lost.is_set():
                try:
                    self._change(keep)
                except (Failure, OSError) as error:
                    log.warn(f"the claim is not renewed: {describe_error(error)}")

        thread = threading.Thread(target=renew, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def mark_ready(self) -> bool:
        """False if another server has taken over."""
        ours = (None, self._attempt)
        claim = self._change(
            lambda c: None if c.founder or c.holder not in ours else Claim(self._attempt)
        )
        return claim.founder == self._attempt

    def release(self) -> None:
        """If this fails, the claim lapses by itself."""
        try:
            self._change(lambda c: Claim(c.founder) if c.holder == self._attempt else None)
        except (Failure, OSError) as error:
            log.warn(f"the claim is not released: {describe_error(error)}")

    def forget(self) -> bool:
        """Clear the mark that the cluster is ready. Says whether there was one."""
        was_ready = self.look().founder is not None
        self._change(lambda claim: Claim() if claim.founder else None)
        return was_ready

    def _change(self, change: Callable[[Claim], Claim | None]) -> Claim:
        """Apply `change` by compare-and-swap, unless it returns None. Returns the result."""
        while True:
            claim = self._slot.read(self._wait) or Claim()
            new = change(claim)
            if new is None or self._slot.swap(new, self._wait):
                return new or claim
