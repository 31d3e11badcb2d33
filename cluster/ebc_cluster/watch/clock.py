"""A timerfd that wakes the watcher when the clock is stepped, or reaches a given time."""

import ctypes
import math
import os
import time
from contextlib import suppress

_ABSOLUTE, _CANCEL_ON_SET = 1, 2
_NEVER = 2**31 - 1 if ctypes.sizeof(ctypes.c_long) == 4 else 2**33


def _offset() -> float:
    """Wall time minus uptime. Only a step changes it: slewing and suspend move both alike."""
    while True:
        before = time.clock_gettime(time.CLOCK_BOOTTIME)
        wall = time.clock_gettime(time.CLOCK_REALTIME)
        if time.clock_gettime(time.CLOCK_BOOTTIME) - before < 0.01:  # Else we were held up.
            return wall - before


class Clock:
    """select() finds it readable after a step or a resume, and once the alarm's time has come."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)  # Python 3.11 has no os.timerfd_create.
        flags = os.O_NONBLOCK | os.O_CLOEXEC
        self._descriptor: int = self._libc.timerfd_create(time.CLOCK_REALTIME, flags)
        if self._descriptor < 0:
            raise OSError(ctypes.get_errno(), "cannot create a timerfd")
        self._offset = _offset()
        self.set_alarm(None)

    def fileno(self) -> int:
        return self._descriptor

    def set_alarm(self, when: float | None) -> None:
        """Setting the timer clears a pending notice of a step, so call `step` afterwards."""
        seconds = _NEVER if when is None else min(max(math.ceil(when), 1), _NEVER)
        setting = (ctypes.c_long * 4)(0, 0, seconds, 0)
        self._libc.timerfd_settime(self._descriptor, _ABSOLUTE | _CANCEL_ON_SET, setting, None)

    def step(self) -> float:
        """By how many seconds the clock was stepped since the last call."""
        with suppress(OSError):  # ECANCELED tells of a step, and EAGAIN of nothing.
            os.read(self._descriptor, 8)
        previous, self._offset = self._offset, _offset()
        return self._offset - previous
