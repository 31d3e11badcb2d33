"""Leaving the processor to sshd, in the moments between opening logins and the user's commands."""

import os
from contextlib import suppress

_usual: list[int] = []


def lower() -> None:
    usual = os.getpriority(os.PRIO_PROCESS, 0)
    with suppress(PermissionError):  # In a container, there may be no way back.
        os.setpriority(os.PRIO_PROCESS, 0, usual - 1)
        os.setpriority(os.PRIO_PROCESS, 0, usual + 15)
        _usual.append(usual)


def restore() -> None:
    if _usual:
        os.setpriority(os.PRIO_PROCESS, 0, _usual.pop())
