"""The kernel's mount table. Paths are real paths on this machine, with --root included.

Unlike os.path.ismount, the table shows bind mounts of files and within one file system.
"""

import os
import re
from typing import NamedTuple

_OCTAL_ESCAPE = re.compile(rb"\\([0-7]{3})")


class Mount(NamedTuple):
    point: str
    file_system: str  # The type, such as "ext4" or "tmpfs".
    number: str = ""  # The device's, as MAJOR:MINOR.
    source: str = ""

    def device(self) -> str | None:
        """Its block device. The source may be /dev/root, and Btrfs has numbers of its own."""
        if os.path.exists(link := f"/sys/dev/block/{self.number}"):
            return "/dev/" + os.path.basename(os.path.realpath(link)).replace("!", "/")
        is_device = self.source.startswith("/dev/") and os.path.exists(self.source)
        return os.path.realpath(self.source) if is_device else None


def table() -> list[Mount]:
    """Empty where /proc is not mounted, as in some image builds."""
    try:
        with open("/proc/self/mountinfo", "rb") as file:
            rows = [line.split(b" ") for line in file]
    except FileNotFoundError:
        return []
    return [_mount(row) for row in rows]


def _mount(row: list[bytes]) -> Mount:
    kind = row.index(b"-", 6) + 1
    return Mount(unescape(row[4]), unescape(row[kind]), row[2].decode(), unescape(row[kind + 1]))


def points() -> list[str]:
    return [mount.point for mount in table()]


def at_or_below(path: str, known_points: list[str] | None = None) -> list[str]:
    """The mount points that erasing `path` would reach, outermost first.

    A caller with many paths reads `points()` once, and passes it in.
    """
    prefix = path.rstrip("/") + "/"
    candidates = points() if known_points is None else known_points
    return sorted({point for point in candidates if f"{point}/".startswith(prefix)})


def unescape(field: bytes) -> str:
    return os.fsdecode(_OCTAL_ESCAPE.sub(lambda code: bytes([int(code[1], 8)]), field))
