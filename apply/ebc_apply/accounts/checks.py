"""What on the node would make the shadow tools refuse: their files, their locks, a busy user."""

import fcntl
import glob
import os
import time
from contextlib import suppress

from ebc_apply.accounts.homes import check_writable
from ebc_core.runtime import mounts, node
from ebc_core.runtime.errors import Failure

_DATABASES = [f"/etc/{n}" for n in ("passwd", "shadow", "group", "gshadow", "subuid", "subgid")]
_LOCK_SECONDS = 15  # As long as the tools themselves wait.


def check_databases(changes_users: bool) -> None:
    """A root without /etc/passwd passes, so that a dry run works on an empty directory."""
    if not os.path.exists(node.path("/etc/passwd")):
        return
    check_writable("/etc")
    if not os.path.exists(node.path("/etc/group")):
        raise Failure("/etc/group is missing; add it to the image")
    points = mounts.points()
    for path in _DATABASES if changes_users else ["/etc/group", "/etc/gshadow"]:
        real = node.path(path, follow=False)
        if os.path.islink(real) or real in points:
            raise Failure(f"{path} is a link or a mount, which the account tools cannot replace")
        if os.path.exists(real):
            check_writable(path)
    end = time.monotonic() + min(_LOCK_SECONDS, node.timeout())
    while lock := _live_lock():
        if time.monotonic() > end:
            raise Failure(f"another program holds the lock {lock}; run again when it has ended")
        time.sleep(0.1)


def check_idle(uid: int) -> None:
    """Fail if this user has a process under the same root, as usermod and userdel would."""
    for process in glob.glob(f"{glob.escape(node.path('/proc'))}/[0-9]*"):
        with suppress(OSError), open(f"{process}/status", "rb") as status:
            uids = [int(n) for line in status if line[:4] == b"Uid:" for n in line.split()[1:4]]
            if uid in uids and os.path.samefile(f"{process}/root", node.root()):
                raise Failure(f"the user runs process {os.path.basename(process)}; end it first")


def stale_locks() -> list[str]:
    """The real paths of the locks that a killed tool left, and of their drafts, `NAME.PID`."""
    found = []
    for path in _DATABASES:
        real = node.path(path, follow=False)
        for lock in glob.glob(f"{glob.escape(real)}.*"):
            suffix = lock.rpartition(".")[2]
            is_lock = lock == f"{real}.lock" or (suffix.isdecimal() and _pid(lock) == suffix)
            if is_lock and not _is_held(lock):
                found.append(lock)
    return found


def _live_lock() -> str | None:
    shared = "/etc/.pwd.lock"
    with suppress(FileNotFoundError, PermissionError), open(node.path(shared), "rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return shared
    locks = (f"{path}.lock" for path in _DATABASES)
    return next((lock for lock in locks if _is_held(node.path(lock))), None)


def _pid(lock: str) -> str:
    with suppress(OSError), open(lock, encoding="ascii", errors="replace") as file:
        return file.read(32).strip("\0\n ")
    return ""


def _is_held(lock: str) -> bool:
    """Tell whether the process that made this lock still runs.

    After a reboot another process may have the lock's pid, but it is younger than the lock.
    """
    if not (pid := _pid(lock)).isdecimal():
        return False
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
        return fields[0] != b"Z" and age + 2 > time.time() - os.stat(lock).st_mtime
    return False
