"""Reporting to Azure through Hyper-V's key-value pairs, which need no network."""

import fcntl
import os
import struct
import time

from ebc_core import __version__
from ebc_core.runtime import log, node

_POOL = "/var/lib/hyperv/.kvp_pool_1"
_RECORD = struct.Struct("512s2048s")
_KEY = b"PROVISIONING_REPORT"


def report(failure: str | None) -> None:
    """Put the outcome where the image's KVP daemon reads it, in place of any earlier one."""
    if not os.path.isdir(os.path.dirname(path := node.path(_POOL))):
        return
    fields = [
        *(["result=error", f"reason={failure}"] if failure else ["result=success"]),
        f"agent=early-boot-config/{__version__}",
        time.strftime("timestamp=%Y-%m-%dT%H:%M:%S+00:00", time.gmtime()),
    ]
    try:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o644), "r+b") as pool:
            fcntl.lockf(pool, fcntl.LOCK_EX)  # The daemon's kind of lock.
            content = pool.read()
            starts = range(0, len(content) - _RECORD.size + 1, _RECORD.size)
            ours = (start for start in starts if content.startswith(_KEY + b"\0", start))
            pool.seek(next(ours, len(starts) * _RECORD.size))
            pool.write(_RECORD.pack(_KEY, "|".join(fields).encode()))
    except OSError as error:
        log.advise(f"cannot write {_POOL}: {error.strerror}")
