"""Waiting until udev has found the machine's drives and links, and reading what it found."""

import os

from ebc_core.runtime import log, node, plain_files, tools
from ebc_core.runtime.errors import Failure


def settle() -> None:
    try:
        if node.is_live() and os.path.exists("/run/udev/queue"):  # It has events to handle.
            with log.if_slow("waiting for udev"):
                tools.run("udevadm", "settle", "--timeout=60")
    except Failure as failure:
        log.advise(f"a device whose driver is still loading will be missed: {failure}")


def properties(block_device: str) -> dict[str, str]:
    """Return what udev's database has on a block device, by the kernel's name for it."""
    number = node.sysfs(f"class/block/{block_device}/dev")
    lines = plain_files.lines(f"/run/udev/data/b{number}")
    return dict(line[2:].partition("=")[::2] for line in lines if line.startswith("E:"))
