"""The docstring under a struct's field becomes that key's description in the JSON Schema.

Unlike `msgspec.Meta(description=...)`, such a docstring costs a boot nothing.
"""

import ast
import inspect
import itertools
import typing
from collections.abc import Iterator
from typing import Any

import msgspec

from ebc_core.settings.tree import Table


def add(definitions: Table, top: type[msgspec.Struct], parts: dict[type, list[type]]) -> None:
    """Describe each key in `definitions`, the `$defs` of the schema of `top`.

    `parts` has, for a struct that was put together, those that its fields came from.
    """
    structs = list(dict.fromkeys(_structs(top)))
    # Asking msgspec for the references gives the names that it uses for structs that share one.
    for struct, reference in zip(structs, msgspec.json.schema_components(structs)[0], strict=True):
        properties = definitions[reference["$ref"].rpartition("/")[2]]["properties"]
        bases = parts.get(struct) or reversed(struct.__mro__[:-1])
        texts = dict(each for base in bases for each in _docstrings(base))
        for field in msgspec.structs.fields(struct):
            if field.name in texts:
                properties[field.encode_name]["description"] = texts[field.name]


def _structs(kind: Any) -> Iterator[type[msgspec.Struct]]:
    inner = typing.get_args(kind)
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        yield kind
        inner = tuple(field.type for field in msgspec.structs.fields(kind))
    for each in inner:
        yield from _structs(each)


def _docstrings(struct: type) -> Iterator[tuple[str, str]]:
    if not struct.__module__.startswith("ebc_core.") or "json_schema" in struct.__module__:
        return
    match ast.parse(inspect.getsource(struct)).body:
        case [ast.ClassDef(body=body)]:
            for pair in itertools.pairwise(body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        yield name, " ".join(text.split())
