"""Watching the processes of `early-boot-config try`."""

from pathlib import Path


def children(pid):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        if _fields(stat)[1:2] == [str(pid)]:
            found.append(int(stat.parent.name))
    return found


def is_gone(pid):
    return _fields(Path(f"/proc/{pid}/stat"))[:1] in ([], ["Z"])


def _fields(stat):
    """Return a process's state, its parent and so on, or nothing if it has ended."""
    try:
        return stat.read_text().rpartition(")")[2].split()
    except OSError:
        return []
