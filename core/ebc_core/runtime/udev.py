"""Waiting until udev has found the machine's drives and links."""

import os

from ebc_core.runtime import log, node, tools
from ebc_core.runtime.errors import Failure


def settle() -> None:
    try:
        if node.is_live() and os.path.exists("/run/udev/queue"):  # It has events to handle.
            with log.if_slow("waiting for udev"):
                tools.run("udevadm", "settle", "--timeout=60")
    except Failure as failure:
        log.advise(f"a device whose driver is still loading will be missed: {failure}")
