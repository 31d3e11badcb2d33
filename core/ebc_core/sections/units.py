"""`provision.units`: systemd's units."""

from typing import Annotated

from ebc_core.schema.base import Closed, matching
from ebc_core.schema.provision import Provision
from ebc_core.sections.file_rules import check_length

PHASE = "files"
ENTRIES = ("units", "units.*.dropins")
UnitName = Annotated[
    str,
    matching(
        r"[A-Za-z0-9:_.\\-]{1,200}(?:@[A-Za-z0-9:_.\\@-]{0,200})?"
        r"\.(?:service|socket|device|mount|automount|swap|target|path|timer|slice|scope)",
        "a unit name with its type, such as app.service",
    ),
]


DropinName = Annotated[str, matching(r"[^/\x00-\x1f]{1,200}\.conf", "a file name ending in .conf")]


class Unit(Closed, frozen=True):
    enabled: bool | None = None
    """True enables and starts the unit. False disables it, and stops it unless another unit wants
    it."""
    mask: bool | None = None
    """True keeps the unit from starting at all, and false undoes that."""
    contents: str | None = None
    """The text of the unit file, in /etc/systemd/system."""
    dropins: dict[DropinName, str] = {}
    """The text of each drop-in, by a file name that ends in .conf."""


class Keys(Closed, frozen=True):
    units: dict[UnitName, Unit] = {}
    """systemd units, by their whole name, such as app.service."""


def check(provision: Provision) -> None:
    for name, unit in provision.units.items():
        check_length(("units", name), name)
        for dropin in unit.dropins:
            check_length(("units", name, "dropins", dropin), f"{name}.d/{dropin}")
