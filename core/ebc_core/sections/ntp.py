"""`provision.ntp`."""

from typing import Literal

from ebc_core.schema.base import Closed
from ebc_core.schema.host import Host

PHASE = "files"
SETS = ("ntp.servers", "ntp.pools")


class Ntp(Closed, frozen=True):
    servers: list[Host] = []
    """Time servers. Without servers or pools, the image's own stay."""
    pools: list[Host] = []
    """Names that each stand for several time servers."""
    client: Literal["auto", "chrony", "systemd-timesyncd"] = "auto"
    """The program to configure. With auto it is chrony, if the image has that."""
    enabled: bool = True
    """With false, this table is ignored and the image's time service is left as it is."""


class Keys(Closed, frozen=True):
    ntp: Ntp | None = None
    """Where the clock gets its time."""
