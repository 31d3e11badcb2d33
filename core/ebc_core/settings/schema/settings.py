"""The `settings` table, as far as most nodes use it."""

from ebc_core.settings.schema.base import Open
from ebc_core.settings.schema.host import Kernel, Network
from ebc_core.settings.schema.provision import Provision


class Settings(Open, frozen=True):
    """The settings that early-boot-config acts on. Others are allowed, and pass through."""

    motd: str | None = None
    network: Network = Network()
    kernel: Kernel = Kernel()
    provision: Provision = Provision()
