"""Telling a machine's own SSH host keys from those that came with its image.

A file names the hardware on which the keys are in service. On other hardware it does not count.
"""

import os
from contextlib import suppress

from ebc_core import state
from ebc_core.runtime import files, limits, node, planning


def is_this_machine() -> bool:
    """Tell whether the keys on this disk are in service on this machine."""
    return state.exists(state.APPLIED) or _recorded() == _hardware()


def claim() -> None:
    """Record that the keys which are here now, or are made next, are this machine's own."""
    if _recorded() != _hardware():
        files.make_directory(node.path(state.DIRECTORY), 0o700)
        files.write(node.path(state.HOST_KEY_OWNER, follow=False), _hardware())


def is_booted() -> bool:
    """Tell a running machine from an image that is being built in a chroot."""
    with suppress(FileNotFoundError, PermissionError):
        is_chroot = not os.path.samefile(node.path("/proc/1/root"), node.root())
        return state.exists("/run/systemd/system") and not is_chroot
    return False


def forget_unless_identified() -> None:
    """Drop a record that names no hardware, since every clone of the disk would match it."""
    if _recorded() == b"":
        state.remove(state.HOST_KEY_OWNER)


def _recorded() -> bytes | None:
    try:
        return limits.read_node_file(state.HOST_KEY_OWNER)
    except PermissionError as error:
        planning.pass_over_unreadable(error, state.DIRECTORY)
        return None


def _hardware() -> bytes:
    return node.dmi("product_uuid").lower().encode()
