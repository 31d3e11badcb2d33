"""A small process that ends a command when `ebc-cluster` dies without stopping it.

It runs as a script, with the standard library alone. Its stdin is a pipe: the command writes its
process id there before it starts, and the pipe closes when `ebc-cluster` dies. Until the command
has gone, the guardian holds the lock that the next run waits for.
"""

import os
import signal
import sys
import time
from contextlib import suppress

_TIME_TO_STOP = 5.0


def end_session(session: int) -> None:
    """Ask a command and all that it started to stop, and then kill what is left."""
    for how in (signal.SIGTERM, signal.SIGKILL):
        patient_until = time.monotonic() + _TIME_TO_STOP
        signalled: set[int] = set()
        while (groups := _live_groups(session)) and time.monotonic() < patient_until:
            for group in groups - signalled:
                with suppress(ProcessLookupError):
                    os.killpg(group, how)
            signalled |= groups
            time.sleep(0.02)


def _live_groups(session: int) -> set[int]:
    """Return a session's process groups. It may have several: `timeout` makes its own."""
    groups = set()
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{process}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            if fields and fields[0] != b"Z" and int(fields[3]) == session:
                groups.add(int(fields[2]))
    return groups


if __name__ == "__main__" and (leader := sys.stdin.buffer.read()):
    end_session(int(leader))
