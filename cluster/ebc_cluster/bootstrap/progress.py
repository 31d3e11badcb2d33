"""Saying what bootstrap is doing: to the log, to `status`, and to an operator who has called."""

from contextlib import suppress

from ebc_cluster.bootstrap.listener import Listener
from ebc_cluster.host.phases import History
from ebc_core.runtime import log


class Progress:
    def __init__(self) -> None:
        self.listener: Listener | None = None
        self._waiting: str | None = None

    def wait(self, reason: str) -> None:
        """Report what we are waiting for, unless it is the same as last time."""
        if reason != self._waiting:
            self._waiting = reason
            log.info(reason)
            if self.listener and self.listener.asked.is_set():
                self.tell(reason)
            with suppress(OSError):
                History.update(waiting=reason)

    def tell(self, progress: str) -> None:
        if self.listener:
            self.listener.tell(progress=progress)

    def answer(self, outcome: str, message: str) -> None:
        """Give the operator the outcome. Later calls do nothing."""
        if self.listener:
            self.listener.close(outcome, message)
            self.listener = None
