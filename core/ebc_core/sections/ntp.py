"""`provision.ntp`."""

from typing import Annotated, Literal

from ebc_core.schema.base import Closed, matching
from ebc_core.schema.host import Host

PHASE = "files"
SETS = ("ntp.servers", "ntp.pools")
Subnet = Annotated[str, matching(r"(?:all +)?[\w.:/-]+", "a subnet, such as 192.0.2.0/24")]


class Ntp(Closed, frozen=True):
    servers: list[Host] = []
    """Time servers. Without servers or pools, the image's own stay."""
    pools: list[Host] = []
    """Names that each stand for several time servers."""
    peers: list[Host] = []
    """Machines to exchange the time with. It needs chrony."""
    allow: list[Subnet] = []
    """Subnets that may ask this machine for the time. It needs chrony."""
    client: Literal["auto", "chrony", "systemd-timesyncd"] = "auto"
    """The program to configure. With auto it is chrony, if the image has that."""
    enabled: bool = True
    """With false, this table is ignored and the image's time service is left as it is."""

    def __post_init__(self) -> None:
        if (self.peers or self.allow) and self.client != "chrony":
            raise ValueError('peers and allow need client = "chrony"')


class Keys(Closed, frozen=True):
    ntp: Ntp | None = None
    """Where the clock gets its time. A missing client is installed."""
