"""The few settings that keep Bottlerocket's names and meaning."""

import re
from typing import Annotated, Any

from ebc_core.schema.base import Open, matching
from ebc_core.settings.tree import Table, dotted

_LONGEST_KERNEL_HOSTNAME = 64
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
HOSTNAME_PATTERN = rf"(?=.{{1,253}}$){_LABEL}(?:\.{_LABEL})*"
Hostname = Annotated[
    str, matching(HOSTNAME_PATTERN, "a host name: letters, digits, hyphens and dots")
]
Host = Annotated[str, matching(r"[\w:][\w.:%-]*", "one host name or address")]
ModuleName = Annotated[str, matching(r"\w[\w-]*", "a module name: letters, digits, _ and -")]


class Network(Open, frozen=True):
    hostname: Hostname | None = None
    """The name for /etc/hostname. Of a name over 64 characters, only the first label is used."""

    def kernel_hostname(self) -> str | None:
        """Return the name as the kernel can take it: its first label, if the whole is too long."""
        if self.hostname and len(self.hostname) > _LONGEST_KERNEL_HOSTNAME:
            return self.hostname.partition(".")[0]
        return self.hostname


class Module(Open, frozen=True):
    autoload: bool = False
    """Load the module at every boot."""
    allowed: bool = True
    """With false, the module cannot be loaded."""

    def is_loaded(self) -> bool:
        """Tell whether to load the module.

        A ban wins, so that one layer can bar a module that another loads.
        """
        return self.autoload and self.allowed


class Kernel(Open, frozen=True):
    sysctl: dict[str, str | int | dict[str, Any]] = {}
    """Kernel parameters by name."""
    modules: dict[ModuleName, Module] = {}
    """Kernel modules by name, to load or to bar."""

    def __post_init__(self) -> None:
        self.sysctls()

    def sysctls(self) -> dict[str, str]:
        """Return the values by name.

        A dotted name left unquoted arrives as tables, and means the same.
        """
        return _flatten(self.sysctl, "")


def host_warnings(network: Network, kernel: Kernel) -> list[str]:
    """Warn of valid settings that ebc-apply does not carry out to the letter."""
    found = [
        f"{dotted(('settings', 'kernel', 'modules', name))} is not allowed, so it is not loaded"
        for name, module in kernel.modules.items()
        if module.autoload and not module.allowed
    ]
    if network.kernel_hostname() != network.hostname:
        found.append(
            f"settings.network.hostname is over the kernel's limit of {_LONGEST_KERNEL_HOSTNAME} "
            "characters, so ebc-apply writes only its first label to /etc/hostname"
        )
    return found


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
            flat[_with_link_name_whole(name)] = str(value)
    return flat


def _with_link_name_whole(name: str) -> str:
    """Spell a name with slashes if it names a link such as eth0.7, so that the link's dots stay."""
    found = re.fullmatch(r"(net\.\w+\.(?:conf|neigh))\.([^/]+\.[^/]+)\.([^./]+)", name)
    return f"{found[1].replace('.', '/')}/{found[2]}/{found[3]}" if found else name
