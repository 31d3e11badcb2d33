"""QEMU: entries of the firmware configuration device, fw_cfg."""

import os

from ebc_core.runtime import limits, log, node
from ebc_core.runtime.errors import Failure
from ebc_providers.framework.results import Found, from_documents

_DEVICE = "/sys/firmware/qemu_fw_cfg"
_KEYS = ("opt/com.coreos/config", "opt/org.flatcar-linux/config")
_SLOW = 1 << 20  # The kernel starts over for each page, so the time is quadratic.


def user_data() -> Found | None:
    """Read user data from QEMU's fw_cfg.

    The entries are opt/com.coreos/config and opt/org.flatcar-linux/config, merged in that order.
    """
    documents = {f"fw_cfg {key}": data for key in _KEYS if (data := _entry(key)) is not None}
    return from_documents(documents, f"fw_cfg {' or '.join(_KEYS)}")


def _entry(key: str) -> bytes | None:
    folder = f"{_DEVICE}/by_name/{key}"
    if not os.path.lexists(node.path(folder, follow=False)):
        return None
    # `raw` declares no size of its own, and reading one that is too large would take hours.
    declared = (limits.read_node_file(f"{folder}/size") or b"").strip()
    size = int(declared) if declared.isdigit() else None
    if size and size > limits.USER_DATA:
        raise Failure(f"fw_cfg {key}: {limits.TOO_LARGE}")
    if size and size > _SLOW:
        log.advise(f"fw_cfg {key} has {size} bytes, and will be slow to read; gzip it")
    data = limits.read_node_file(f"{folder}/raw")
    if data is None or len(data) < (size or 0):
        raise Failure(f"fw_cfg {key} is cut short: {folder}/raw gave {len(data or b'')} bytes")
    return data
