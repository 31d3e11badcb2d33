"""The disks' duties at a later boot. An ordinary one only compares a few numbers from sysfs."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from ebc_core import state
from ebc_core.runtime import log, mounts, node, plain_files
from ebc_core.runtime.errors import Failure, describe_error

if TYPE_CHECKING:
    from ebc_apply.job import Action

_NO_DISKS = ("loop", "ram", "zram", "sr", "fd", "nbd")


def perform() -> "list[Action]":
    """Grow what has got room, and make a scratch disk again. A failure is only a warning."""
    if not node.is_live() or is_as_noted():
        return []
    from ebc_apply.disks import later_boots  # It loads the schema.

    actions: list[Action] = []
    with log.collecting_warnings() as warnings:
        try:
            actions = later_boots.catch_up()
        except (Failure, OSError) as error:
            log.warn(f"the disks are not looked after: {describe_error(error)}")
    note(is_in_order=all(map(log.is_advice, warnings)))
    return actions


def is_as_noted() -> bool:
    """Tell whether the disks' sizes and mounts are those that `note` last recorded."""
    with suppress(Failure, OSError):
        return state.read_record(state.DISKS_SEEN) == _seen()
    return False


def note(is_in_order: bool) -> None:
    """Record the disks as they are or, after a failure, have the next boot try again."""
    with suppress(Failure, OSError):  # A full disk only costs the next boot a closer look.
        if is_in_order:
            state.write_record(state.DISKS_SEEN, _seen())
        else:
            state.remove(state.DISKS_SEEN)


def _seen() -> dict[str, object]:
    """Return the sizes of the disks, without their names, which may change at any boot."""
    names = (name for name in plain_files.names("/sys/block") if not name.startswith(_NO_DISKS))
    rows = (os.fsencode(line).split() for line in plain_files.lines("/etc/fstab"))
    listed = {mounts.unescape(row[1]).rstrip("/") for row in rows if row[1:]}
    local = {each.point for each in mounts.table() if each.source.startswith("/dev/")}
    swaps = [line for line in plain_files.lines("/proc/swaps")[1:] if "/zram" not in line]
    return {
        "sectors": sorted(int(node.sysfs(f"block/{name}/size") or 0) for name in names),
        "mounted": sorted(map(ascii, listed & local)),
        "swaps": len(swaps),
    }
