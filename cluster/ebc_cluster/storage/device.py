"""The state's device: formatted only if it is blank, and mounted only if it is ours."""

import os
import stat

from ebc_cluster.host.phases import History
from ebc_cluster.storage import mounts
from ebc_core.runtime import block_devices, files, log, node, tools
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.mounts import points as mount_points
from ebc_core.runtime.retry import Transient, Unreachable, retry

_LABEL = "ebc-state"


def mount(device: str, path: str) -> None:
    number, place = _wait_for(device), mounts.real(path)
    if place in mount_points():
        if os.stat(place).st_dev != number:
            raise Failure(f"something other than {device} is mounted at {path}; unmount it")
        return
    files.make_directory(place)
    if os.listdir(place):
        raise Failure(f"{path} is not empty, and mounting {device} would hide that; empty it")
    found, history = block_devices.probe(device), History.load()
    if found.is_blank:
        _format(device, history)
    elif (found.format, found.label) != ("ext4", _LABEL):
        raise _foreign(device, f"holds {found.format or 'a partition table'} that is not ours")
    if history.formatting:
        history.formatting = None
        history.save()
    tools.run("mount", "--types", "ext4", device, place)
    log.info(f"mounted {device} at {path}")


def _wait_for(device: str) -> int:
    def attempt() -> int:
        if not os.path.exists(device):
            raise Unreachable("it does not exist")
        if not stat.S_ISBLK((found := os.stat(device)).st_mode):
            raise Failure(f"{device} is not a block device; check cluster.state.device")
        return found.st_rdev

    try:
        return retry(
            attempt,
            f"the state device {device}",
            Deadline(min(node.timeout(), block_devices.LONGEST_WAIT)),
        )
    except Transient as failure:
        raise Failure(f"{failure}; attach it, or correct cluster.state.device") from None


def _format(device: str, history: History) -> None:
    # An interrupted mkfs leaves data without a signature, which must not pass for someone else's.
    if history.formatting != device:
        if not block_devices.has_zero_ends(device):
            raise _foreign(device, "has no filesystem, but is not blank")
        history.formatting = device
        history.save()
    log.info(f"formatting the blank device {device}")
    tools.run("mkfs.ext4", "-q", "-L", _LABEL, device)


def _foreign(device: str, finding: str) -> Failure:
    return Failure(
        f"{device} {finding}, so it was not touched; "
        f"if it may be erased, run `mkfs.ext4 -L {_LABEL}` on it"
    )
