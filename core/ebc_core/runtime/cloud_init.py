"""Whether cloud-init is set to run on the node, in which case the platform's data is its own."""

import os

from ebc_core.runtime import node

# In systemd's order: the first folder that has a name decides what it means.
_UNIT_FOLDERS = (
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
_GENERATOR_FOLDERS = (
    "/run/systemd/system-generators",
    "/etc/systemd/system-generators",
    "/usr/local/lib/systemd/system-generators",
    "/usr/lib/systemd/system-generators",
    "/lib/systemd/system-generators",
)
_TARGET = "cloud-init.target"
# The services that read the platform. Version 24.3 renamed the second, and added the last.
_SERVICES = (
    "cloud-init-local.service",
    "cloud-init.service",
    "cloud-init-network.service",
    "cloud-init-main.service",
)


def is_enabled() -> bool:
    """Whether one of cloud-init's services is installed and enabled, and nothing turns it off."""
    services = [name for name in _SERVICES if _is_usable(name)]
    if not services or os.path.exists(node.path("/etc/cloud/cloud-init.disabled")):
        return False
    if "cloud-init=disabled" in node.kernel_arguments():
        return False
    wanted_by = _wanted_by(services)
    return bool(wanted_by - {_TARGET}) or (_TARGET in wanted_by and _target_starts())


def _target_starts() -> bool:
    """The target has no [Install] section: cloud-init's generator adds it to each boot."""
    if _is_masked(_find(_TARGET, _UNIT_FOLDERS)):
        return False
    generator = _find("cloud-init-generator", _GENERATOR_FOLDERS)
    return not _is_masked(generator) or bool(_wanted_by([_TARGET]))


def _is_usable(unit: str) -> bool:
    path = _find(unit, _UNIT_FOLDERS)
    if path is None or not os.path.isfile(path) or _is_masked(path):
        return False
    return f"systemd.mask={unit}" not in node.kernel_arguments()


def _find(name: str, folders: tuple[str, ...]) -> str | None:
    for folder in folders:
        if os.path.lexists(node.path(f"{folder}/{name}", follow=False)):
            return os.path.realpath(node.path(f"{folder}/{name}"))
    return None


def _is_masked(path: str | None) -> bool:
    """systemd takes a link to /dev/null, or an empty file, as a mask."""
    if path is None:
        return False
    return path == node.path(os.devnull) or (os.path.isfile(path) and not os.path.getsize(path))


def _wanted_by(units: list[str]) -> set[str]:
    """The units whose .wants or .requires folder names one of these."""
    return {
        name.rpartition(".")[0]
        for folder in _UNIT_FOLDERS
        if os.path.isdir(node.path(folder))
        for name in os.listdir(node.path(folder))
        if name.endswith((".wants", ".requires"))
        for unit in units
        if os.path.lexists(node.path(f"{folder}/{name}/{unit}", follow=False))
    }
