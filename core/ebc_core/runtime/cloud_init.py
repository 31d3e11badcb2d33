"""Whether cloud-init is set to run on the node, in which case the platform's data is its own."""

import os

from ebc_core.runtime import node, unit_files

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
    services = [name for name in _SERVICES if unit_files.is_usable(name)]
    services = [name for name in services if not _is_our_stand_in(name)]
    if not services or os.path.exists(node.path("/etc/cloud/cloud-init.disabled")):
        return False
    if "cloud-init=disabled" in node.kernel_arguments():
        return False
    wanted_by = unit_files.wanted_by(services)
    return bool(wanted_by - {_TARGET}) or (_TARGET in wanted_by and _target_starts())


def _is_our_stand_in(unit: str) -> bool:
    """Tell whether this is the unit of that name which -cloud ships. Old links may enable it."""
    with open(unit_files.find(unit, unit_files.UNIT_FOLDERS) or os.devnull, "rb") as file:
        return b"man:ebc-cloud-init(8)" in file.read(4096)


def _target_starts() -> bool:
    """Tell whether a boot starts cloud-init's target, which its generator usually adds."""
    if unit_files.is_masked(unit_files.find(_TARGET, unit_files.UNIT_FOLDERS)):
        return False
    generator = unit_files.find("cloud-init-generator", _GENERATOR_FOLDERS)
    return not unit_files.is_masked(generator) or bool(unit_files.wanted_by([_TARGET]))
