"""The JSON Schema of the `settings` table, from the structs of all the sections."""

import msgspec

from ebc_core.schema import descriptions
from ebc_core.schema.base import Closed
from ebc_core.schema.provision import section
from ebc_core.schema.settings import Shared
from ebc_core.settings import index
from ebc_core.settings.tree import Table

_ANNOTATIONS = ("description", "default")
_TABLES = {
    "provision": "What ebc-apply makes of a node: its files, accounts, network, disks and more.",
    "cluster": "What ebc-cluster keeps in step, and how this node joins.",
}


def json_schema() -> Table:
    """Return a schema that fits both the `settings` table, as in settings.json, and a whole TOML
    file.
    """
    sections = [section(name).Keys for name in index.PHASE_OF]
    fields = [
        (f.name, f.type, _default(f)) for each in sections for f in msgspec.structs.fields(each)
    ]
    provision = msgspec.defstruct("Provision", fields, bases=(Closed,), frozen=True)
    cluster = section("cluster").Cluster
    tables = [("provision", provision, provision()), ("cluster", cluster | None, None)]
    whole = msgspec.defstruct("AllSettings", tables, bases=(Shared,), frozen=True)
    whole.__doc__ = Shared.__doc__
    schema = msgspec.json.schema(whole)
    descriptions.add(schema["$defs"], whole, {provision: sections})
    for key, text in _TABLES.items():
        schema["$defs"]["AllSettings"]["properties"][key]["description"] = text
    _allow_entries_by_name(schema["$defs"])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "properties": {"settings": {"$ref": schema["$ref"]}},
        # Not a plain $ref, beside which Taplo, and so most TOML editors, ignore `properties`.
        "allOf": [{"$ref": schema["$ref"]}],
        "$defs": schema["$defs"],
    }


def _default(field: msgspec.structs.FieldInfo) -> object:
    return field.default_factory() if field.default is msgspec.NODEFAULT else field.default


def _allow_entries_by_name(definitions: Table) -> None:
    """Allow sets by name, and `false`.

    The structs see neither, since `parsing` resolves both first.
    """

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
        for patterns in (index.SETS, [f"{table}.*" for table in index.ENTRIES])
    )
    as_table = {"type": "object", "additionalProperties": {"type": ["boolean", "string"]}}
    for declared, other in (
        *((d, as_table) for d in sets),
        *((d, {"const": False}) for d in entries),
    ):
        usual = {key: declared.pop(key) for key in list(declared) if key not in _ANNOTATIONS}
        declared["anyOf"] = [usual, other]
