"""`provision.hostname`, `provision.platform-hostname` and `provision.hosts`."""

import re

from ebc_core.schema.base import Closed
from ebc_core.schema.host import Host, Hostname
from ebc_core.schema.provision import Provision, invalid, place

PHASE = "files"
ENTRIES = ("hosts.entries",)
WRITES = {"hostname.short": "/etc/hostname", "hostname.fqdn": "/etc/hostname"}
_NO_ADDRESS = 'each key of entries must be an IP address, as in "192.0.2.7" = ["db"]'


class HostNames(Closed, frozen=True):
    short: Hostname | None = None
    """The name without a domain. The default is the first label of `fqdn`."""
    fqdn: Hostname | None = None
    """The name with its domain."""
    prefer_fqdn: bool | None = None
    """Whether /etc/hostname gets the full name. The default is true only on Red Hat's family."""


class Hosts(Closed, frozen=True):
    entries: dict[str, list[Host]] = {}
    """The names of each IP address."""
    own_name: bool = False
    """Resolve the host's own names to 127.0.1.1."""
    replace: bool = False
    """Drop the image's lines, and start from the usual ones for localhost."""

    def __post_init__(self) -> None:
        for address in self.entries:
            import ipaddress  # Slow to load, and seldom needed.

            try:
                ipaddress.ip_address(address)
            except ValueError:
                raise ValueError(_NO_ADDRESS) from None


class Keys(Closed, frozen=True):
    platform_hostname: bool = False
    """Take the host name from the platform, when no layer sets one or writes /etc/hostname."""
    hostname: HostNames | None = None
    """The short and the full host name. `settings.network.hostname` wins over them."""
    hosts: Hosts | None = None
    """Lines for /etc/hosts."""


def check_new(provision: Provision) -> None:
    """Refuse an IPv6 zone that is no link's name, since it could add any text to /etc/hosts."""
    for address in provision.hosts.entries if provision.hosts else ():
        if not re.fullmatch(r"[^%]+(%[\w.-]+)?", address):
            raise invalid(f"{place('hosts')}: {_NO_ADDRESS}", ("hosts", "entries", address))
