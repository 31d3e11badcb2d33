"""The few settings that keep Bottlerocket's names and meaning."""

import re
from typing import Annotated, Any

from ebc_core.userdata.schema.base import Open, matching
from ebc_core.userdata.tree import Table, dotted

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
Hostname = Annotated[
    str,
    matching(
        rf"(?=.{{1,253}}$){_LABEL}(?:\.{_LABEL})*", "a host name: letters, digits, hyphens and dots"
    ),
]
ModuleName = Annotated[str, matching(r"\w[\w-]*", "a module name: letters, digits, _ and -")]


class Network(Open, frozen=True):
    hostname: Hostname | None = None


class Module(Open, frozen=True):
    autoload: bool = False
    allowed: bool = True

    def __post_init__(self) -> None:
        if self.autoload and not self.allowed:
            raise ValueError("a module that is not allowed cannot be autoloaded")


class Kernel(Open, frozen=True):
    sysctl: dict[str, str | int | dict[str, Any]] = {}
    modules: dict[ModuleName, Module] = {}

    def __post_init__(self) -> None:
        self.sysctls()

    def sysctls(self) -> dict[str, str]:
        """Values by name. A dotted name left unquoted arrives as tables, and means the same."""
        return _flatten(self.sysctl, "")


def _flatten(table: Table, prefix: str) -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in table.items():
        name = prefix + key
        place = dotted(("sysctl", name))
        if isinstance(value, dict):
            flat |= _flatten(value, f"{name}.")
        elif not re.fullmatch(r"\w[\w./:@*+-]*", name) or ".." in name:
            raise ValueError(f"{place} is not the name of a sysctl")
        elif type(value) not in (str, int) or re.search(r"[\0\r\n]", str(value)):
            raise ValueError(f"{place} must be one line of text, or an integer")
        else:
            flat[name] = str(value)
    return flat
