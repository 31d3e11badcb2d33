"""Finding out what a block device holds, without writing to it."""

import os
import re
from typing import NamedTuple

from ebc_core.runtime import tools

LONGEST_WAIT = 60.0  # For a device that is attached late.
END = 4 << 20  # So much at each end of a device that was never used is zero.
_NO_SIGNATURE, _SEVERAL_SIGNATURES = 2, 8  # blkid's exit codes.


class Content(NamedTuple):
    """The signatures on a device, in blkid's words."""

    format: str = ""  # Such as ext4, swap, crypto_LUKS or linux_raid_member.
    label: str = ""
    uuid: str = ""
    table: str = ""  # gpt or dos
    table_id: str = ""

    @property
    def is_blank(self) -> bool:
        return not self.format and not self.table

    def __str__(self) -> str:
        if self.format:
            return f'{self.format} labelled "{self.label}"' if self.label else self.format
        kind = {"dos": "an MBR", "gpt": "a GPT"}.get(self.table, f"a {self.table}")
        return f"{kind} partition table" if self.table else "nothing"


def probe(path: str, offset: int = 0, size: int | None = None) -> Content:
    """What a device holds or, with `size`, what a partition at `offset` would hold."""
    with open(path, "rb") as device:  # blkid reports a device that it cannot read as blank.
        device.seek(offset)
        device.read(1)
    area = [] if size is None else [f"--offset={offset}", f"--size={size}"]
    printed = tools.run(
        *("blkid", "--probe", "--output=udev", *area, path),
        also_fine=(_NO_SIGNATURE, _SEVERAL_SIGNATURES),
    )
    found = dict(line.partition("=")[::2] for line in printed.splitlines())
    if "ID_FS_AMBIVALENT" in found:
        return Content("several signatures")
    return Content(
        found.get("ID_FS_TYPE", ""),
        unescape(found.get("ID_FS_LABEL_ENC", "")).decode(errors="replace"),
        found.get("ID_FS_UUID", ""),
        found.get("ID_PART_TABLE_TYPE", ""),
        found.get("ID_PART_TABLE_UUID", ""),
    )


def unescape(text: str) -> bytes:
    """Decode the escapes with which blkid and findmnt write awkward bytes."""
    return re.sub(rb"\\x([0-9a-f]{2})", lambda code: bytes([int(code[1], 16)]), os.fsencode(text))


def has_zero_ends(path: str) -> bool:
    """A stricter test of blankness, which also sees data that has no signature."""
    with open(path, "rb") as device:
        first = device.read(END)
        device.seek(max(0, device.seek(0, os.SEEK_END) - END))
        return not (first + device.read()).strip(b"\0")
