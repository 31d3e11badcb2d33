"""SELinux labels for the files that we write on a running system."""

from collections.abc import Sequence

from ebc_core.runtime import tools


def relabel(paths: Sequence[str]) -> None:
    """Give each path the policy's label. A new file has only inherited that of its folder."""
    if paths and tools.find("restorecon"):
        tools.run("restorecon", "-F", "-i", "-0", "-f", "-", stdin="\0".join([*paths, ""]))
