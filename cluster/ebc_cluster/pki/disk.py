"""The PKI's files on the node. Whatever is overwritten is backed up first."""

import os
from functools import cached_property

from ebc_core import state
from ebc_core.runtime import files, limits, log, node, report, selinux
from ebc_core.runtime.errors import Failure

_LARGEST = 128 << 10  # So that a record stays within etcd's 1.5 MiB for a request.


def content(path: str) -> bytes | None:
    try:
        return limits.read_node_file(path, _LARGEST)
    except limits.TooLarge:
        raise Failure(f"{path} is over the limit of {_LARGEST >> 10} KiB; remove it") from None


def mtime_ns(path: str) -> int:
    return os.stat(node.path(path)).st_mtime_ns


class Writer:
    """One run's writes, with one folder of backups and one list of steps."""

    def __init__(self, dry_run: bool, marker: str | None) -> None:
        """`marker` is made before the first file changes."""
        self._dry_run, self._marker = dry_run, marker
        self.changed = False
        self.steps: list[dict[str, str]] = []
        self._unlabelled: list[str] = []

    @cached_property
    def _backups(self) -> str:
        files.make_directory(base := node.path(state.CLUSTER_BACKUPS), 0o700)
        # The number keeps them in order, whatever the clock says.
        folder = f"{base}/{len(os.listdir(base)) + 1:04}-{report.timestamp().replace(':', '')}"
        log.info(f"backing up to {folder}")
        return folder

    def note(self, action: str, path: str, reason: str) -> None:
        self.steps.append({"action": action, "file": path, "reason": reason})
        if not self._dry_run:
            log.info(f"{action} {path}: {reason}")

    def back_up(self, name: str, data: bytes) -> None:
        if not self._dry_run:
            files.write(f"{self._backups}/{name.lstrip('/')}", data)

    def write(self, path: str, data: bytes, mtime: int | None = None) -> None:
        old = content(path)
        if old == data:
            return
        self.changed = True
        if self._dry_run:
            return
        if self._marker and not state.exists(self._marker):
            state.mark(self._marker)
        mode, owner = 0o644 if path.endswith((".crt", ".pub")) else 0o600, None
        if old is not None:
            self.back_up(os.path.normpath(path), old)
            found = os.stat(node.path(path))
            if (found.st_uid, found.st_gid) != (os.geteuid(), os.getegid()):
                # It was handed to a service, which must still be able to read it.
                mode, owner = mode | found.st_mode & 0o040, (found.st_uid, found.st_gid)
        # An operator's link to a file elsewhere stays a link.
        target = made = os.path.realpath(node.path(path))
        self._unlabelled.append(target)
        while not os.path.exists(made := os.path.dirname(made)):
            self._unlabelled.append(made)
        files.write(target, data, mode, mtime, owner)

    def relabel(self) -> None:
        """Give what was written, and the folders made for it, their SELinux labels."""
        if node.is_live():
            try:
                selinux.relabel(self._unlabelled)
            except Failure as failure:
                log.warn(str(failure))
