"""The `settings` table, as far as most nodes use it."""

import msgspec

from ebc_core.settings.schema import provision
from ebc_core.settings.schema.base import Open
from ebc_core.settings.schema.host import Kernel, Network
from ebc_core.settings.schema.provision import Provision
from ebc_core.settings.tree import Table


class Settings(Open, frozen=True):
    """The settings that early-boot-config acts on. Others are allowed, and pass through."""

    motd: str | None = None
    network: Network = Network()
    kernel: Kernel = Kernel()
    provision: Provision = Provision()


def parse(settings: Table) -> Settings:
    """Valid settings, or an InvalidSetting. The larger schema is loaded only if this one fails."""
    try:
        parsed = None if "cluster" in settings else msgspec.convert(settings, Settings)
    except msgspec.ValidationError:
        parsed = None
    if parsed is None:
        from ebc_core.settings.schema import full

        return full.parse(settings)
    provision.check(parsed.provision)
    return parsed
