"""The whole `settings` table, with the sections that are too slow to load at every boot."""

from typing import Annotated

import msgspec

from ebc_core.settings.schema import commands, provision
from ebc_core.settings.schema.base import convert
from ebc_core.settings.schema.cluster import Cluster
from ebc_core.settings.schema.commands import Command, CommandName, Packages, Power
from ebc_core.settings.schema.settings import Settings
from ebc_core.settings.tree import Table


class Provision(provision.Provision, frozen=True):
    """What ebc-apply makes of a node."""

    commands: dict[CommandName, Command] = {}
    packages: Packages = Packages()
    power: Power | None = None
    script_folders: Annotated[
        bool, msgspec.Meta(description="Run the scripts in /var/lib/cloud/scripts/per-*.")
    ] = False


class AllSettings(Settings, frozen=True):
    """The settings that early-boot-config acts on. Others are allowed, and pass through."""

    provision: Provision = Provision()
    cluster: Cluster | None = None


def parse(settings: Table) -> AllSettings:
    parsed = convert(settings, AllSettings, ("settings",))
    provision.check(parsed.provision)
    commands.check(parsed.provision.commands, parsed.provision.packages)
    return parsed


def json_schema() -> Table:
    """For the `settings` table itself, as in settings.json, and for a whole TOML file."""
    from ebc_core.settings.schema import descriptions  # It reads source files; no boot needs it.

    schema = msgspec.json.schema(AllSettings)
    descriptions.add(schema["$defs"], AllSettings)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"settings": {"$ref": schema["$ref"]}},
        **schema,
    }
