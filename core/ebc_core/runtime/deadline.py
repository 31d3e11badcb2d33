"""A time by which a job must be done."""

import time

from ebc_core.runtime import node


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        """The default is EARLY_BOOT_CONFIG_TIMEOUT."""
        self.seconds = node.timeout() if seconds is None else seconds
        self.restart()

    def restart(self) -> None:
        self._end = time.monotonic() + self.seconds

    def cancel(self) -> None:
        self._end = time.monotonic()

    def remaining(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def cap(self, seconds: float) -> float:
        """`seconds`, or less near the deadline. Never 0, which tells a socket not to wait."""
        return max(0.05, min(seconds, self.remaining()))
