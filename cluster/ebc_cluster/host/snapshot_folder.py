"""The folder of `cluster.snapshots`. Several servers may share it, and each tends its own files."""

import os
import re
import time
from contextlib import suppress

from ebc_cluster.host.member import Member
from ebc_core.runtime import files, log, node, report
from ebc_core.sections.cluster import Snapshots


def new_path(member: Member, settings: Snapshots) -> str:
    stamp = re.sub("[-:]", "", report.timestamp())
    return f"{node.path(settings.path)}/{member.node_name}-{stamp}.snapshot"


def _own(member: Member, settings: Snapshots) -> list[str]:
    """Return this server's snapshots, oldest first."""
    folder, pattern = node.path(settings.path), re.escape(member.name) + r"-\d{8}T\d{6}Z\.snapshot"
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [f"{folder}/{name}" for name in sorted(names) if re.fullmatch(pattern, name)]


def seconds_until_due(member: Member, settings: Snapshots) -> float:
    """Return the time to the next snapshot. A file from a clock that was ahead does not count."""
    ages = []
    with suppress(OSError):  # The snapshot itself will tell what is wrong.
        ages = [time.time() - os.path.getmtime(path) for path in _own(member, settings)]
    return max([0, *(settings.interval - age for age in ages if age > -settings.interval)])


def prune(member: Member, settings: Snapshots, newest: str) -> None:
    """Remove all but the newest snapshots. The one just taken stays, whatever the clock says."""
    others = [path for path in reversed(_own(member, settings)) if path != newest]
    for path in others[settings.keep - 1 :]:
        files.remove(path)
        log.info(f"removed {path}")
    folder, start = node.path(settings.path), f".{member.name}-"[:61]
    for name in os.listdir(folder):  # What a killed run has left.
        if re.fullmatch(re.escape(start) + r"[0-9TZ.a-z]*\.ebc-new", name):
            files.remove(f"{folder}/{name}")
