"""leftovers.json: what earlier settings made, and the present ones no longer mention."""

import os
from typing import Any, Literal, get_args

from msgspec import Struct

from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.runtime.plain_files import lines

# What opens the machine comes first.
Kind = Literal[
    "SSH key", "password", "sudo", "membership", "user", "group", "enabled unit", "masked unit",
    "file", "appended text", "link", "directory",
]  # fmt: skip


class _EarlierSettings(Struct):
    """earlier-settings.json, in which a gather keeps the settings that it replaces."""

    settings: list[dict[str, Any]]


class Leftover(Struct, frozen=True):
    kind: Kind
    name: str  # The account, the unit or the path.
    remove_with: str  # A setting, as TOML.
    path: str  # Where it is on the node.
    item: str = ""  # The key's line, or the group that the user is a member of.

    def is_there(self) -> bool:
        if self.kind == "SSH key":
            return self.item in lines(self.path)
        if self.kind == "password":
            return any(line.startswith(f"{self.name}:$") for line in lines(self.path))
        if self.kind in ("user", "group"):
            return any(line.startswith(f"{self.name}:") for line in lines(self.path))
        if self.kind == "membership":
            rows = (line for line in lines(self.path) if line.startswith(f"{self.item}:"))
            return any(self.name in row.rpartition(":")[2].split(",") for row in rows)
        real = node.path(self.path, follow=False)
        if self.kind == "directory":  # No setting removes one that holds anything.
            return os.path.isdir(real) and not os.listdir(real)
        return os.path.lexists(real)


class _Record(Struct):
    leftovers: list[Leftover]


def read() -> list[Leftover]:
    """Without those that have been removed by hand since."""
    record = state.read_struct(state.LEFTOVERS, _Record)
    return list(filter(Leftover.is_there, record.leftovers)) if record else []


def write(leftovers: list[Leftover]) -> None:
    if leftovers:
        ordered = sorted(leftovers, key=lambda each: (get_args(Kind).index(each.kind), each.name))
        state.write_struct(state.LEFTOVERS, _Record(ordered))
    else:
        files.remove(node.path(state.LEFTOVERS, follow=False))


def earlier_settings() -> list[dict[str, Any]]:
    stored = state.read_struct(state.EARLIER_SETTINGS, _EarlierSettings)
    return stored.settings if stored else []
