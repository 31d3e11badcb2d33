"""Debian's Ignition, unpacked and never installed."""

import os

from system.rig.cache import unpacked


def ignition():
    """A folder with `ignition-validate`, and `ignition-apply --root DIR FILE`."""
    folder = unpacked("ignition")
    command = folder / "usr/bin/ignition-apply"  # The program goes by the name it is called by.
    try:
        os.link(folder / "usr/lib/dracut/modules.d/30ignition/ignition", command)
    except FileExistsError:
        pass
    return command.parent
