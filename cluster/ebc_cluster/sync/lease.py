"""What the two locks in the datastore share: how a holder shows that it lives.

The holder keeps rewriting the record. Another server takes over when it has itself watched the
record stand still for the holder's timeout, so no two clocks are ever compared.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ebc_core.runtime import log, node
from ebc_core.runtime.errors import Failure, describe_error

_RENEWALS = 6  # In one timeout.
_LONGEST_CALL = 10.0


def call_timeout() -> float:
    return min(node.timeout(), _LONGEST_CALL)


class Observer:
    """Measures for how long a record has not changed."""

    def __init__(self) -> None:
        self._last_seen: bytes | None = None
        self._still_since = self._last_look = 0.0

    def has_lapsed(self, seen: bytes | None, asked: float, timeout: float) -> bool:
        """Call this after every read. `asked` is when that read began, on the monotonic clock."""
        now = time.monotonic()
        # While we could not see the datastore, perhaps the holder could not either.
        was_blind = now - min(asked, self._last_look) > timeout / 2 + 1
        if seen != self._last_seen or was_blind:
            self._still_since = now
        self._last_seen, self._last_look = seen, now
        return asked - self._still_since > timeout


@contextmanager
def renewing(name: str, timeout: float, renew: Callable[[], object]) -> Iterator[None]:
    """Call `renew` several times in each `timeout`, from a thread."""
    done = threading.Event()

    def keep_renewing() -> None:
        while not done.wait(timeout / _RENEWALS):
            try:
                renew()
            except (Failure, OSError) as error:
                log.warn(f"{name} is not renewed: {describe_error(error)}")

    thread = threading.Thread(target=keep_renewing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
