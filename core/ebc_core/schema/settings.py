"""The `settings` table."""

from typing import TYPE_CHECKING, Any

from ebc_core.schema.base import Open
from ebc_core.schema.host import Kernel, Network
from ebc_core.schema.provision import Provision

if TYPE_CHECKING:  # It is slow to load, and few nodes have it.
    from ebc_core.sections.cluster import Cluster


class Shared(Open, frozen=True):
    """The settings that early-boot-config acts on. Others are allowed, and pass through."""

    motd: str | None = None
    """The text of /etc/motd."""
    network: Network = Network()
    """Only the host name. Links and addresses are under `provision.network`."""
    kernel: Kernel = Kernel()
    """Sysctls and kernel modules."""
    platform: Any = None
    """The platform's facts, such as instance-id, region and ssh-keys. Its provider sets them."""


class Settings(Shared, frozen=True):
    """With the two tables that `parsing` converts section by section."""

    provision: Provision = Provision()
    cluster: "Cluster | None" = None
