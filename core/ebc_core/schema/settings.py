"""The `settings` table, as far as most nodes use it."""

from typing import Any

from ebc_core.schema.base import Open
from ebc_core.schema.host import Kernel, Network
from ebc_core.schema.provision import Provision


class Settings(Open, frozen=True):
    """The settings that early-boot-config acts on. Others are allowed, and pass through."""

    motd: str | None = None
    """The text of /etc/motd."""
    network: Network = Network()
    """The host name. Links and addresses are under `provision.network`."""
    kernel: Kernel = Kernel()
    """Sysctls and kernel modules."""
    provision: Provision = Provision()
    """What ebc-apply makes of a node: files, accounts, units, network, disks and commands."""
    platform: Any = None
    """The platform's facts: name, instance-id, hostname, region, zone, instance-type,
    private-ipv4, public-ipv4, ipv6, tags, ssh-keys and users. Anything else here is ignored."""
