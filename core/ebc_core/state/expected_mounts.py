"""The mounts of the settings that every boot is to have."""

import os
from contextlib import suppress

from ebc_core.runtime import mounts, node, plain_files, systemd
from ebc_core.runtime.errors import Failure
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import Table, clean_path, lookup

# A line with one of these was written while its device was there. The second is cloud-init's.
AWAITED, FROM_CLOUD_INIT = "x-systemd.before=local-fs.target", "comment=cloudconfig"


def of(settings: Table) -> list[str]:
    """Return their mount points. An optional mount counts once it has had its device."""
    given = [(lookup(x, "mount"), x) for _, x in entries(settings, "provision", "filesystems")]
    given += entries(settings, "provision", "mounts")
    return among(
        {point: bool(lookup(x, "optional")) for point, x in given if isinstance(point, str)}
    )


def among(is_optional: dict[str, bool]) -> list[str]:
    """Return those of these mount points that /etc/fstab has every boot mount."""
    if not is_optional:
        return []
    rows = (
        list(map(mounts.unescape, os.fsencode(x).split())) for x in plain_files.lines("/etc/fstab")
    )
    lines = {_real(row[1]): row for row in rows if row[3:] and not row[0].startswith("#")}
    found = []
    for point, may_lack in is_optional.items():
        if row := lines.get(_real(point)):
            options = set(row[3].split(","))
            is_local = row[0].startswith(("/dev/", "LABEL=", "UUID="))
            has_been_there = AWAITED in options or (is_local and FROM_CLOUD_INIT in options)
            is_on_demand = options & {"noauto", "x-systemd.automount"}
            if not is_on_demand and (has_been_there or not may_lack):
                found.append(_real(point))
    return found


def missing(points: list[str]) -> list[str]:
    """Return those that the running machine lacks, and that systemd is not still mounting."""
    absent = sorted(set(points).difference(mounts.points())) if points and node.is_live() else []
    if absent and systemd.is_running():
        with suppress(Failure):  # Without D-Bus, only root can ask systemd.
            return [point for point in absent if not systemd.value(point, "Job")]
    return absent


def _real(point: str) -> str:
    return os.path.realpath(point) if node.is_live() else os.path.normpath(clean_path(point))
