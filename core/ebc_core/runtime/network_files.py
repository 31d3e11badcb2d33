"""The files that `provision.network` is rendered to, and how to tell them from all others."""

import os

from ebc_core.runtime import node

# A file is ours to replace or remove only if its path starts with a prefix, and its text with this.
HEADER = "# Written by early-boot-config from provision.network. Edits will be lost.\n"
NETWORKD_PREFIX = "/etc/systemd/network/10-early-boot-config-"
LATE_NETWORKD_PREFIX = "/etc/systemd/network/99-early-boot-config-"
NETWORK_MANAGER_PREFIX = "/etc/NetworkManager/system-connections/early-boot-config-"
NETPLAN_PREFIX = "/etc/netplan/90-early-boot-config-"
COUNTRY_PREFIX = "/etc/modprobe.d/wifi-early-boot-config-"
WAIT_PREFIX = "/etc/systemd/system/systemd-networkd-wait-online.service.d/11-early-boot-config-"
PREFIXES = (
    *(NETWORKD_PREFIX, LATE_NETWORKD_PREFIX, NETWORK_MANAGER_PREFIX),
    *(NETPLAN_PREFIX, COUNTRY_PREFIX, WAIT_PREFIX),
)
# cloud-init's own. At a new instance it would replace them, and so do we.
OF_CLOUD_INIT = (
    *("/etc/netplan/50-cloud-init.yaml", "/etc/network/interfaces.d/50-cloud-init*"),
    *(
        "/etc/systemd/network/10-cloud-init-*",
        "/etc/NetworkManager/system-connections/cloud-init-*",
    ),
)


def written() -> list[str]:
    """The paths on the node of those that exist."""
    found = []
    for prefix in PREFIXES:
        folder = os.path.dirname(prefix)
        names = os.listdir(node.path(folder)) if os.path.isdir(node.path(folder)) else []
        paths = (f"{folder}/{name}" for name in sorted(names))
        found += [path for path in paths if path.startswith(prefix) and _has_header(path)]
    return found


def _has_header(name: str) -> bool:
    path = node.path(name, follow=False)
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(HEADER)) == HEADER.encode()
