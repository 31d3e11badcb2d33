"""The whole `settings` table."""

import msgspec

from ebc_core.settings.schema import provision
from ebc_core.settings.schema.base import Open, convert
from ebc_core.settings.schema.host import Kernel, Network
from ebc_core.settings.schema.provision import Provision
from ebc_core.settings.tree import Table


class Settings(Open, frozen=True):
    """The settings that early-boot-config acts on. Others are allowed, and pass through."""

    motd: str | None = None
    network: Network = Network()
    kernel: Kernel = Kernel()
    provision: Provision = Provision()


def _with_cluster() -> type[Settings]:
    """Made on demand, since most nodes have no cluster and every boot would pay for its schema."""
    from ebc_core.settings.schema.cluster import Cluster

    class AllSettings(Settings, frozen=True):
        __doc__ = Settings.__doc__
        cluster: Cluster | None = None

    return AllSettings


def json_schema() -> Table:
    """For the `settings` table itself, as in settings.json, and for a whole TOML file."""
    schema = msgspec.json.schema(_with_cluster())
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"settings": {"$ref": schema["$ref"]}},
        **schema,
    }


def parse(settings: Table) -> Settings:
    parsed = convert(
        settings, _with_cluster() if "cluster" in settings else Settings, ("settings",)
    )
    provision.check(parsed.provision)
    return parsed
