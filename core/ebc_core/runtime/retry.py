"""The one retry policy."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ebc_core.runtime import log
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure

_Result = TypeVar("_Result")

POLL = 0.1
_LONGEST_PAUSE = 5.0
_HEARTBEAT = 3.0


class Transient(Failure):
    """The service is busy or failing: back off, with jitter."""


class Unreachable(Transient):
    """Nothing answers yet. Asking costs the service nothing, so ask often."""


@contextmanager
def heartbeat(message: Callable[[], str]) -> Iterator[None]:
    """Log every few seconds, even while the caller is blocked."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_HEARTBEAT):
            log.info(message())

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def retry(
    attempt: Callable[[], _Result],
    what: str,
    deadline: Deadline,
    progress: Callable[[], str] = str,
) -> _Result:
    """Call `attempt` until it does not raise Transient. At the deadline, raise the last reason."""
    reason = ""
    backoff = 2 * POLL
    with heartbeat(lambda: f"waiting for {what}: {progress() or reason or 'no answer yet'}"):
        while True:
            started = time.monotonic()
            try:
                return attempt()
            except Transient as error:
                # An attempt that the deadline cut short says less than the one before it.
                if not reason or deadline.remaining():
                    reason = str(error)
                log.trace(f"{what}: {error}")
                if isinstance(error, Unreachable):
                    pause = POLL - (time.monotonic() - started)
                else:
                    pause = backoff * (0.5 + os.urandom(1)[0] / 510)
                    backoff = min(2 * backoff, _LONGEST_PAUSE)
            time.sleep(max(0.0, min(pause, deadline.remaining())))
            if not deadline.remaining():
                raise Transient(f"gave up on {what} after {deadline.seconds:g} s: {reason}")
