"""`provision.grow-root`. Most cloud images have it, and no other setting for disks."""

from typing import Literal

from ebc_core.schema.base import Closed

PHASE = "disks"


class Keys(Closed, frozen=True):
    grow_root: bool | Literal["partition", "filesystem"] = False
    """Grow the root's partition and file system, or only one of them, into the free space."""
