"""A systemd credential, which a hypervisor, a boot loader or a container manager hands over."""

import os

from ebc_core.runtime import limits
from ebc_providers.framework.results import Found, from_bytes

_NAME = "early-boot-config.user-data"


def user_data() -> Found | None:
    """Read user data from the systemd credential early-boot-config.user-data.

    It is looked for in $CREDENTIALS_DIRECTORY, and then among the system's credentials.
    """
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    data = limits.read_file(f"{folder}/{_NAME}") if folder else None
    if data is None:
        data = limits.read_node_file(f"/run/credentials/@system/{_NAME}")
    return from_bytes(data, f"the credential {_NAME}")
