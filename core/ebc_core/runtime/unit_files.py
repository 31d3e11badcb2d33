"""Whether a unit is installed and enabled, going by the node's files."""

import os

from ebc_core.runtime import node

# In systemd's order: the first folder that has a name decides what it means.
UNIT_FOLDERS = (
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)


def is_enabled(unit: str) -> bool:
    return is_usable(unit) and bool(wanted_by([unit]))


def is_usable(unit: str) -> bool:
    path = find(unit, UNIT_FOLDERS)
    if path is None or not os.path.isfile(path) or is_masked(path):
        return False
    return f"systemd.mask={unit}" not in node.kernel_arguments()


def find(name: str, folders: tuple[str, ...]) -> str | None:
    for folder in folders:
        if os.path.lexists(node.path(f"{folder}/{name}", follow=False)):
            return os.path.realpath(node.path(f"{folder}/{name}"))
    return None


def is_masked(path: str | None) -> bool:
    """Tell whether a unit's file is a mask: a link to /dev/null, or an empty file."""
    if path is None:
        return False
    return path == node.path(os.devnull) or (os.path.isfile(path) and not os.path.getsize(path))


def wanted_by(units: list[str]) -> set[str]:
    """Return the units whose .wants or .requires folder names one of these."""
    return {
        name.rpartition(".")[0]
        for folder in UNIT_FOLDERS
        if os.path.isdir(node.path(folder))
        for name in os.listdir(node.path(folder))
        if name.endswith((".wants", ".requires"))
        for unit in units
        if os.path.lexists(node.path(f"{folder}/{name}/{unit}", follow=False))
    }
