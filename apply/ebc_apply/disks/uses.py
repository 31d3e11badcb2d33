"""The uses of a device that show neither in its bytes nor among the kernel's holders."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from ebc_apply.disks.tab_files import CRYPTTAB, FSTAB, OURS
from ebc_core import state
from ebc_core.runtime import mounts, node

# The fields of each file's lines that name a device.
_FIELDS = {
    FSTAB: slice(0, 1),
    CRYPTTAB: slice(1, 3),  # The volume, and its key.
    "/etc/integritytab": slice(1, 2),
    "/etc/veritytab": slice(1, 3),
}
# Options that name a further device, such as a journal or a detached header.
_OPTION = re.compile(r"(?:^|,)(?:header|data-device|fec-device|device|logdev|rtdev)=([^,]+)")


def running() -> dict[str, str]:
    """Return, by a device's path, what has it open without having claimed it from the kernel."""
    found = {}
    for folder in glob.glob(f"{glob.escape(node.path('/sys/block'))}/loop*"):
        name = os.path.basename(folder)
        found[node.sysfs(f"block/{name}/loop/backing_file")] = f"is in use by /dev/{name}"
    for link in glob.glob(f"{glob.escape(node.path('/proc'))}/[0-9]*/fd/*"):
        with suppress(OSError):  # The process has ended, or closed the file.
            # udev and monitoring tools open every device for a moment, but only to read.
            if (path := os.readlink(link)).startswith("/dev/") and os.lstat(link).st_mode & 0o200:
                found[path] = f"is open for writing in process {link.split('/')[-3]}"
    return found


def configured() -> Iterator[tuple[str, str]]:
    """Yield each device name in the image's tables, with its file. Our own lines do not count."""
    for name in filter(state.exists, _FIELDS):
        with open(node.path(name), "rb") as file:
            for line in file:
                fields = list(map(mounts.unescape, line.split()))
                if fields and not fields[0].startswith("#") and OURS.encode() not in line:
                    further = _OPTION.findall(",".join(fields[3:]))
                    yield from ((device, name) for device in (*fields[_FIELDS[name]], *further))
