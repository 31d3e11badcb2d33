"""Counting the free bytes and inodes of each file system through a commit, before it starts."""

import os
from collections import Counter

from ebc_core.runtime.errors import Failure


class Space:
    def __init__(self) -> None:
        self._usage: dict[int, os.statvfs_result] = {}
        self._bytes_taken: Counter[int] = Counter()
        self._inodes_taken: Counter[int] = Counter()

    def take(self, path: str, device: int, real_folder: str, size: int) -> None:
        """Count a new file at `path`, on the file system that holds `real_folder`."""
        if device not in self._usage:
            self._usage[device] = os.statvfs(real_folder)
        usage = self._usage[device]
        block = usage.f_frsize or 1
        self._bytes_taken[device] += -(-size // block) * block
        self._inodes_taken[device] += 1
        free = (usage.f_bavail if os.geteuid() else usage.f_bfree) * block
        # A file system with no fixed number of blocks or inodes reports a total of 0.
        if usage.f_blocks and self._bytes_taken[device] > free:
            raise Failure(
                f"there is no space left for {path}: the changes up to it need "
                f"{self._bytes_taken[device] // 1024} KiB on its filesystem, "
                f"and {free // 1024} KiB are free"
            )
        if usage.f_files and self._inodes_taken[device] > usage.f_ffree:
            raise Failure(f"there is no space left for {path}: its filesystem has too few inodes")

    def release(self, device: int, size: int, inodes: int) -> None:
        self._bytes_taken[device] -= size
        self._inodes_taken[device] -= inodes
