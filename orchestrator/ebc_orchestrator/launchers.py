"""Our own providers in an image under --root.

The image's launchers name the image's Python, so a workstation runs its own copies in their place.
"""

import functools
import importlib.util
import os
import sys

from ebc_core.runtime import node

PACKAGED = "/usr/libexec/early-boot-config/bin"


def own_copy(target: str) -> str | None:
    """This installation's launcher for the one at `target`, if that is one of ours."""
    folder, name = os.path.split(target)
    if not name.endswith("-provider"):
        return None
    if not (_is_launcher(target) or (folder == node.path(PACKAGED) and os.path.isfile(target))):
        return None
    checkout = os.path.normpath(f"{os.path.dirname(__file__)}/../../providers/bin")
    beside_command = os.path.dirname(os.path.realpath(sys.argv[0]))
    places = (checkout, beside_command, os.path.dirname(sys.executable), PACKAGED)
    return next(filter(_is_launcher, (f"{place}/{name}" for place in places)), None)


def lacks_modules(target: str) -> bool:
    """Whether `target` is a launcher of ours, and this installation has no providers at all."""
    return not _has_providers() and _is_launcher(target)


@functools.cache
def _has_providers() -> bool:
    return importlib.util.find_spec("ebc_providers") is not None


def _is_launcher(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return b"\nfrom ebc_providers" in file.read(2048)
