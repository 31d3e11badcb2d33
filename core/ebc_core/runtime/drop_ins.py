"""Folders in which every file counts, such as data-providers.d and user-data.d."""

_LEFTOVERS = ("~", "#", ".bak", ".orig", ".swp", ".rpmnew", ".rpmsave", ".rpmorig")


def is_leftover(name: str) -> bool:
    """Whether a file is hidden, or was left by an editor or a package manager."""
    return name.startswith(".") or name.endswith(_LEFTOVERS) or ".dpkg-" in name
