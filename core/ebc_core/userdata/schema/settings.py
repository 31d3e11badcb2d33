"""The whole `settings` table."""

from ebc_core.userdata.schema.base import Open, convert
from ebc_core.userdata.schema.host import Kernel, Network
from ebc_core.userdata.tree import Table


class Settings(Open, frozen=True):
    """The settings that early-boot-config acts on. Others are allowed, and pass through."""

    motd: str | None = None
    network: Network = Network()
    kernel: Kernel = Kernel()


def parse(settings: Table) -> Settings:
    return convert(settings, Settings, ("settings",))
