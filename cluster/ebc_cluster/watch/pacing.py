"""When the watcher may act."""

from collections import deque

SETTLE = 0.7  # Quiet for this long ends a burst.
_LONGEST_BURST = 15.0
_RESTARTS, _WINDOW = 5, 300.0
_LONGEST_PAUSE = 300.0


class Timer:
    """One job's next time, on the monotonic clock."""

    def __init__(self) -> None:
        self.due: float | None = None
        self._burst_end: float | None = None
        self._pause = 1.0

    def after_burst(self, now: float, quiet: float = SETTLE) -> None:
        """Each event puts the job off, but not for ever."""
        self._burst_end = self._burst_end or now + _LONGEST_BURST
        self.due = min(now + quiet, self._burst_end)

    def is_due(self, now: float) -> bool:
        return self.due is not None and self.due <= now

    def started(self) -> None:
        self.due = self._burst_end = None

    def failed(self, now: float) -> float:
        """Try again, later each time. Returns the pause."""
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        self.due = now + pause
        return pause

    def succeeded(self) -> None:
        self._pause = 1.0


class Limit:
    """At most five restarts in five minutes."""

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=_RESTARTS)

    def count(self, now: float) -> None:
        self._recent.append(now)

    def wait(self, now: float) -> float:
        return max(0.0, self._recent[0] + _WINDOW - now) if len(self._recent) == _RESTARTS else 0.0
