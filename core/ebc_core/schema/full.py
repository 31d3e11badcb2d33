"""The whole `settings` table, with the sections that are too slow to load at every boot."""

import msgspec

from ebc_core.schema.base import convert
from ebc_core.schema.settings import Settings
from ebc_core.sections import network_checks, storage_rules, with_commands
from ebc_core.sections.cloud_config import CloudConfig
from ebc_core.sections.cluster import Cluster
from ebc_core.sections.network import NetworkConfig
from ebc_core.settings import by_name
from ebc_core.settings.tree import Table

_ANNOTATIONS = ("description", "default")


class Provision(storage_rules.WithStorage, frozen=True):
    """What ebc-apply makes of a node."""

    network: NetworkConfig = NetworkConfig()
    """The node's links, in netplan's version 2."""
    cloud_config: CloudConfig = CloudConfig()
    """What to do about the keys of a cloud-config that are not supported."""


class AllSettings(Settings, frozen=True):
    """The settings that early-boot-config acts on. Others are allowed, and pass through."""

    provision: Provision = Provision()
    cluster: Cluster | None = None
    """What ebc-cluster keeps in step, and how this node joins."""


def parse(settings: Table) -> AllSettings:
    parsed = convert(settings, AllSettings, ("settings",))
    with_commands.check(parsed.provision)
    storage_rules.check(parsed.provision)
    network_checks.check(parsed.provision.network)
    return parsed


def json_schema() -> Table:
    """For the `settings` table itself, as in settings.json, and for a whole TOML file."""
    from ebc_core.schema import descriptions  # It reads source files; no boot needs it.

    schema = msgspec.json.schema(AllSettings)
    descriptions.add(schema["$defs"], AllSettings)
    _allow_entries_by_name(schema["$defs"])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"settings": {"$ref": schema["$ref"]}},
        # Not a plain $ref, beside which Taplo, and so most TOML editors, ignore `properties`.
        "allOf": [{"$ref": schema["$ref"]}],
        "$defs": schema["$defs"],
    }


def _allow_entries_by_name(definitions: Table) -> None:
    """The structs see neither sets by name nor `false`, since `parsing` resolves both first."""

    def declarations(schema: Table, parts: list[str]) -> list[Table]:
        if not parts:
            return [schema]
        if "$ref" in schema:
            schema = definitions[schema["$ref"].rpartition("/")[2]]
        inner = schema.get("properties", {}).get(parts[0]) or schema.get("additionalProperties")
        found = declarations(inner, parts[1:]) if isinstance(inner, dict) else []
        return found + [d for each in schema.get("anyOf", ()) for d in declarations(each, parts)]

    provision = definitions["Provision"]
    sets, entries = (
        {id(d): d for each in patterns for d in declarations(provision, each.split("."))}.values()
        for patterns in (by_name.SETS, [f"{table}.*" for table in by_name.ENTRY_TABLES])
    )
    as_table = {"type": "object", "additionalProperties": {"type": ["boolean", "string"]}}
    for declared, other in (
        *((d, as_table) for d in sets),
        *((d, {"const": False}) for d in entries),
    ):
        usual = {key: declared.pop(key) for key in list(declared) if key not in _ANNOTATIONS}
        declared["anyOf"] = [usual, other]
