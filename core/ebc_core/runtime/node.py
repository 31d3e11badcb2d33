"""The node that a command acts on: this machine, or a tree under --root.

The root and the time budget live in the environment, so that child processes inherit them.
"""

import os

from ebc_core.runtime.errors import BadUsage

ROOT_VARIABLE = "EARLY_BOOT_CONFIG_ROOT"
TIMEOUT_VARIABLE = "EARLY_BOOT_CONFIG_TIMEOUT"
_LONGEST_TIMEOUT = 1_000_000


def root() -> str:
    given = os.environ.get(ROOT_VARIABLE, "/")
    # An empty root is usually an unset shell variable, and must not mean this machine.
    if not os.path.isdir(given):
        raise BadUsage(f"the root '{given}' is not a directory; check --root or {ROOT_VARIABLE}")
    return os.path.realpath(given)


def is_live() -> bool:
    """Whether default addresses and system actions may be used."""
    return root() == "/"


def path(name: str) -> str:
    """Where an absolute path of the node is on this machine."""
    return root().rstrip("/") + name


def timeout() -> float:
    try:
        seconds = float(os.environ.get(TIMEOUT_VARIABLE) or 300)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise BadUsage(
            f"--timeout and {TIMEOUT_VARIABLE} take seconds, above 0 and up to {_LONGEST_TIMEOUT}"
        )
    return seconds


def sysfs(name: str) -> str:
    """A value under /sys, or "" where it is absent, root-only or busy."""
    try:
        with open(path(f"/sys/{name}"), encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def dmi(field: str) -> str:
    return sysfs(f"class/dmi/id/{field}")
