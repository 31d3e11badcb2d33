"""Running our own code in a child process without `exec`, which saves Python's start and imports.

The caller must have no other thread, since a fork copies only the one that calls it.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable, Collection, Mapping

from ebc_core.runtime import entry


def fork(
    main: Callable[[], object], streams: Mapping[int, int] = {}, keep: Collection[int] = ()
) -> int:
    """Run `main` in a new process and session, as an executable would, and return its pid.

    `streams` maps the child's 0, 1 or 2 to a descriptor of ours. Any other descriptor, and so any
    lock, is closed in the child unless it is in `keep`.
    """
    gc.freeze()  # A collection in the child would copy every page that holds an object.
    if pid := os.fork():
        return pid
    code = 1
    try:
        os.setsid()
        for number, descriptor in streams.items():
            os.dup2(descriptor, number)
        if 1 in streams:
            sys.stdout = open(1, "w", encoding="utf-8", closefd=False)  # noqa: SIM115
        for name in os.listdir("/proc/self/fd") if os.path.isdir("/proc/self") else range(256):
            if int(name) > 2 and int(name) not in keep:
                os.closerange(int(name), int(name) + 1)
        code = entry.exit_code(main)
    except BaseException as error:  # noqa: BLE001 - The child must never return into the caller.
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(code)


def wait(pid: int) -> int:
    """Wait for a child, and return its exit code. It gets the signals that ask us to stop."""
    before = {
        each: signal.signal(each, lambda number, _: os.kill(pid, number))
        for each in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # Its pid is not free for reuse yet.
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
