"""`provision.grow-root` and the platform's disks. Most cloud images set no more for disks."""

from typing import Literal

from ebc_core.schema.base import AbsolutePath, Closed

PHASE = "disks"


class Keys(Closed, frozen=True):
    grow_root: bool | Literal["partition", "filesystem"] = False
    """Grow the root's partition and file system, or only one of them. The file
    /etc/growroot-disabled turns this off."""
    scratch_mount: AbsolutePath | bool = False
    """Where the platform's scratch disk is mounted, if nothing else uses it. True is /mnt."""
    platform_swap: bool = False
    """Use the swap disk that the platform gives."""
