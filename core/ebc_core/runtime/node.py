"""The node that a command acts on: this machine, or a tree under --root.

The root and the time budget live in the environment, so that child processes inherit them.
"""

import os

from ebc_core.runtime.errors import BadUsage

ROOT_VARIABLE = "EARLY_BOOT_CONFIG_ROOT"
TIMEOUT_VARIABLE = "EARLY_BOOT_CONFIG_TIMEOUT"
IDENTITY_VARIABLE = "EARLY_BOOT_CONFIG_IDENTITY"
ALLOWED_SIGNERS = "/etc/early-boot-config/allowed-signers"
OS_RELEASE = ("/etc/os-release", "/usr/lib/os-release")
_LONGEST_TIMEOUT = 1_000_000
# Linux's limit on the links in one path, and its error number for passing that limit.
_MOST_LINKS = 40
_ELOOP = 40

_real_roots = {"/": "/"}  # Every path of the node needs the root, so it is resolved once.


def root() -> str:
    given = os.environ.get(ROOT_VARIABLE, "/")
    if given not in _real_roots:
        # An empty root is usually an unset shell variable, and must not mean this machine.
        if not os.path.isdir(given):
            raise BadUsage(
                f"the root '{given}' is not a directory; check --root or {ROOT_VARIABLE}"
            )
        _real_roots[given] = os.path.realpath(given)
    return _real_roots[given]


def is_live() -> bool:
    """Whether default addresses and system actions may be used."""
    return root() == "/"


def path(name: str, follow: bool = True) -> str:
    """Where an absolute path of the node is on this machine.

    Links and `..` are resolved inside the root, as they would be after a chroot. A caller that
    replaces, removes or lstats the last component passes `follow=False`, which leaves a link there
    as it is. Do not append to the result: the part appended could be a link that leaves the root.
    """
    base = root()
    return name if base == "/" else _resolve_inside(base, name, follow)


def _resolve_inside(base: str, name: str, follow: bool) -> str:
    resolved, links = "", 0
    remaining = _components_last_first(name)
    while remaining:
        part = remaining.pop()
        if part == "..":
            resolved = resolved.rpartition("/")[0]
        elif (remaining or follow) and os.path.islink(place := f"{base}{resolved}/{part}"):
            if (links := links + 1) > _MOST_LINKS:
                raise OSError(_ELOOP, os.strerror(_ELOOP), base + name)
            target = os.readlink(place)
            remaining += _components_last_first(target)
            if target.startswith("/"):
                resolved = ""
        else:
            resolved += f"/{part}"
    return base + resolved


def _components_last_first(name: str) -> list[str]:
    return [part for part in reversed(name.split("/")) if part not in ("", ".")]


def takes_only_signed() -> bool:
    """Tell whether the image has allowed signers. A file that is empty or broken allows nobody."""
    return os.path.lexists(path(ALLOWED_SIGNERS, follow=False))


def timeout() -> float:
    return seconds(os.environ.get(TIMEOUT_VARIABLE) or "300")


def seconds(given: str) -> float:
    """The value of a --timeout."""
    try:
        number = float(given)
    except ValueError:
        number = 0
    if not 0 < number <= _LONGEST_TIMEOUT:
        raise BadUsage(
            f"--timeout and {TIMEOUT_VARIABLE} take seconds, above 0 and up to {_LONGEST_TIMEOUT}"
        )
    return number


def sysfs(name: str) -> str:
    """A value under /sys, or "" where it is absent, root-only or busy."""
    try:
        with open(path(f"/sys/{name}"), encoding="utf-8", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def dmi(field: str) -> str:
    return sysfs(f"class/dmi/id/{field}")


def os_release() -> dict[str, str]:
    """Return the fields of the node's os-release, or none if it has no such file."""
    for name in OS_RELEASE:
        try:
            with open(path(name), encoding="utf-8", errors="replace") as file:
                return parse_os_release(file.read())
        except FileNotFoundError:
            continue
    return {}


def parse_os_release(text: str) -> dict[str, str]:
    lines = (line.partition("=") for line in text.splitlines())
    return {name: value.strip().strip("\"'") for name, _, value in lines}


def kernel_arguments() -> list[str]:
    """The words of the kernel command line. Double quotes keep spaces inside a word."""
    try:
        with open(path("/proc/cmdline"), encoding="utf-8", errors="replace") as file:
            pieces = file.read().split('"')
    except FileNotFoundError:
        return []
    pieces[1::2] = [quoted.replace(" ", "\0") for quoted in pieces[1::2]]
    return [word.replace("\0", " ") for word in "".join(pieces).split()]
