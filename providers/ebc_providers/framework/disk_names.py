"""The devices behind a platform's names for its disks, such as ephemeral0 and swap."""

import os
import re
from collections.abc import Callable, Mapping

from ebc_core.runtime import node
from ebc_providers.framework import discs

AZURE = {"ephemeral0": "/dev/disk/azure/resource"}
_DISK = r"(?:x?v|s|h)d[a-z]+[0-9]*|nvme[0-9]+n[0-9]+"
_INSTANCE_STORE = "Amazon EC2 NVMe Instance Storage"


def has_further_disk() -> bool:
    """Tell whether the machine has more than one disk. Only then are the names worth a request."""
    return sum(1 for name in discs.names("/sys/block") if re.fullmatch(_DISK, name)) > 1


def read_mapping(item: Callable[[str], str]) -> dict[str, str]:
    """Return the folder block-device-mapping of a tree like EC2's."""
    names = item("block-device-mapping/").split()
    return {name: item(f"block-device-mapping/{name}") for name in names}


def resolved(mapping: object) -> dict[str, str]:
    """Return the path for each name in such a mapping, and for the disks that name themselves."""
    given = mapping.items() if isinstance(mapping, Mapping) else ()
    found = {name: path for name, device in given if (path := _present(str(device)))}
    if "ephemeral" in found:
        found.setdefault("ephemeral0", found.pop("ephemeral"))
    labelled = (x for x in discs.names("/dev/disk/by-label") if re.fullmatch("ephemeral[0-9]+", x))
    by_label = {
        name: os.path.realpath(node.path(f"/dev/disk/by-label/{name}")) for name in labelled
    }
    by_label = {name: f"/dev/{os.path.basename(path)}" for name, path in by_label.items()}
    return by_label | found | _instance_store()


def _present(device: str) -> str | None:
    """Return the kernel's name for a device. The platform says sdb where Xen says xvdb."""
    if not (parts := re.fullmatch(r"(?:/dev/)?(?:x?v|s|h)d([a-z]+)([0-9]*)", device)):
        return None
    name, present = device.removeprefix("/dev/"), discs.names("/sys/block")
    spellings = [name, *(f"{kind}{parts[1]}{parts[2]}" for kind in ("xvd", "vd"))]
    there = (each for each in spellings if {each, each.rstrip("0123456789")} & set(present))
    found = next(there, None) if present else name  # A scratch root may have no /sys.
    return found and f"/dev/{found}"


def _instance_store() -> dict[str, str]:
    """Name EC2's NVMe disks by their slots. Their numbers and serials change at each start."""
    slots = sorted(
        node.sysfs(f"block/{name}/device/address")
        for name in discs.names("/sys/block")
        if name.startswith("nvme") and node.sysfs(f"block/{name}/device/model") == _INSTANCE_STORE
    )
    return {f"ephemeral{n}": f"/dev/disk/by-path/pci-{slot}-nvme-1" for n, slot in enumerate(slots)}
