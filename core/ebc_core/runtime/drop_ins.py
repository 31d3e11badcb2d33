"""Folders in which every file counts, such as data-providers.d and user-data.d."""

import os

from ebc_core.runtime import log, node

USER_DATA_FOLDERS = ("/usr/lib/early-boot-config/user-data.d", "/etc/early-boot-config/user-data.d")
LAUNCHERS = "/usr/libexec/early-boot-config/bin"  # Where the packages put the providers.
_LEFTOVERS = ("~", "#", ".bak", ".orig", ".swp", ".rpmnew", ".rpmsave", ".rpmorig")


def is_leftover(name: str) -> bool:
    """Whether a file is hidden, or was left by an editor or a package manager."""
    return name.startswith(".") or name.endswith(_LEFTOVERS) or ".dpkg-" in name


def user_data_files(is_quiet: bool = False) -> list[str]:
    """The paths in user-data.d, in name order. One in /etc replaces its namesake in /usr/lib."""
    paths = {
        name: f"{folder}/{name}"
        for folder in USER_DATA_FOLDERS
        if os.path.lexists(node.path(folder, follow=False))
        for name in os.listdir(node.path(folder))
    }
    names = sorted(paths, key=os.fsencode)
    for name in () if is_quiet else filter(is_leftover, names):
        log.info(f"skipping the leftover {paths[name]}")
    return [paths[name] for name in names if not is_leftover(name)]
