"""Refusing to write under a mount point whose mount is missing."""

import os
from collections.abc import Sequence

from ebc_apply.tree.view import Change
from ebc_core.runtime import mounts, node
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision, section


def check(provision: Provision, changes: Sequence[Change]) -> None:
    """Refuse such a file, which would land on the root and vanish once the mount is made."""
    if not (provision.has("storage") and node.is_live()):
        return
    mount_points = section("storage").mount_points(provision)
    for point in sorted(set(map(os.path.realpath, mount_points)).difference(mounts.points())):
        for change in changes:
            if f"{change.path}/".startswith(f"{point}/"):
                raise Failure(
                    f"{change.path} belongs on the mount {point}, which is not mounted, so no file "
                    "was written; mount it, or run `ebc-apply --phase disks` to see why it is not"
                )
