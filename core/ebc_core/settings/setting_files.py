"""The settings that stand for a file on the node, and so can rival an entry for its path."""

from collections.abc import Iterator
from typing import Any

from ebc_core.settings import index
from ebc_core.settings.tree import Table, lookup

MOTD = "/etc/motd"
HOSTNAME = "/etc/hostname"
# After 99-sysctl.conf, which is how most images read their own /etc/sysctl.conf.
SYSCTL = "/etc/sysctl.d/99-zz-early-boot-config.conf"
MODULES_LOAD = "/etc/modules-load.d/early-boot-config.conf"
MODPROBE = "/etc/modprobe.d/early-boot-config.conf"
UNITS = "/etc/systemd/system"
_WHOLE_FILES = (
    (MOTD, ("motd",)),
    (HOSTNAME, ("network", "hostname")),
    *((path, ("provision", *key.split("."))) for key, path in index.WRITES.items()),
)


def written_by(settings: Table) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each such file's path, with a key that writes it. The settings may be invalid."""
    for path, key in _WHOLE_FILES:
        if lookup(settings, *key) is not None:
            yield path, key
    if lookup(settings, "kernel", "sysctl"):
        yield SYSCTL, ("kernel", "sysctl")
    for name, module in entries(settings, "kernel", "modules"):
        if lookup(module, "autoload") is True:
            yield MODULES_LOAD, ("kernel", "modules", name, "autoload")
        if lookup(module, "allowed") is False:
            yield MODPROBE, ("kernel", "modules", name, "allowed")
    for name, unit in entries(settings, "provision", "units"):
        if lookup(unit, "contents") is not None:
            yield f"{UNITS}/{name}", ("provision", "units", name, "contents")
        if lookup(unit, "mask") is True:
            yield f"{UNITS}/{name}", ("provision", "units", name, "mask")
        for dropin, _ in entries(unit, "dropins"):
            yield f"{UNITS}/{name}.d/{dropin}", ("provision", "units", name, "dropins", dropin)


def entries(table: Any, *path: str) -> list[tuple[str, Any]]:
    """The keys and values of the table at a path, without the nulls. Empty if it is no table."""
    found = lookup(table, *path)
    items = found.items() if isinstance(found, dict) else ()
    return [(key, value) for key, value in items if value is not None]
