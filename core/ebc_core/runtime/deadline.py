"""A time by which a job must be done."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ebc_core.runtime import node

_caps = [(math.inf, math.inf)]  # The last one holds: when all deadlines end, and after how long.


@contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Make every deadline end within `seconds`, for as long as this block runs."""
    _caps.append(min(_caps[-1], (time.monotonic() + seconds, seconds)))
    try:
        yield
    finally:
        _caps.pop()


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        """The default is EARLY_BOOT_CONFIG_TIMEOUT."""
        self._seconds = node.timeout() if seconds is None else seconds
        self.restart()

    @property
    def seconds(self) -> float:
        return min(self._seconds, _caps[-1][1])

    def restart(self) -> None:
        self._end = time.monotonic() + self._seconds

    def cancel(self) -> None:
        self._end = time.monotonic()

    def remaining(self) -> float:
        return max(0.0, min(self._end, _caps[-1][0]) - time.monotonic())

    def cap(self, seconds: float) -> float:
        """`seconds`, or less near the deadline. Never 0, which tells a socket not to wait."""
        return max(0.05, min(seconds, self.remaining()))
