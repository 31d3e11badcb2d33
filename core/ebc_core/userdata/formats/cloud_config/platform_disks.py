"""A platform's own names for its disks, such as ephemeral0."""

import os

from ebc_core.runtime import node
from ebc_core.settings.tree import lookup
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Value

NAME = r"ephemeral[0-9]*|ebs[0-9]+|ami|root|swap"
AZURE = "/dev/disk/azure/resource"
_EXAMPLES = "/dev/disk/platform"


def path_of(name: str, place: Value, out: Translation) -> str | None:
    """Return the device that has this name here, or warn that the machine has none."""
    name = "ephemeral0" if name == "ephemeral" else name
    origin = out.context.origin
    platform = origin.facts().platform
    if isinstance(path := lookup(platform, "disks", name), str):
        return path
    if name == "ephemeral0" and origin.on_node and os.path.exists(node.path(AZURE)):
        return AZURE  # For user data that does not come from the platform.
    if origin.uses_examples and "disks" not in platform:
        place.note(f"has {name}, whose device is known only at boot; {_EXAMPLES} stands in for it")
        return f"{_EXAMPLES}/{name}"
    place.ignore(f"the platform has no disk {name}; give its path in `device_aliases`")
    return None
