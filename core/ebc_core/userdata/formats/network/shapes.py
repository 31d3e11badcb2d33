"""Walking a table along the types of `provision.network`, before it is known to fit them."""

import functools
import types
import typing
from typing import Any

import msgspec

from ebc_core.sections.network_model import NetworkConfig, struct_of
from ebc_core.settings.network_layers import OTHER_KINDS


def options(kind: Any) -> list[Any]:
    """Return the types that a value of this type can have, without their constraints."""
    origin = typing.get_origin(kind)
    if origin is typing.Annotated:
        return options(kind.__origin__)
    if origin in (typing.Union, types.UnionType):
        return [option for each in typing.get_args(kind) for option in options(each)]
    return [kind]


def container(kind: Any, value: object) -> Any:
    """Return the struct, table or list that `kind` allows for a value of this shape, or None."""
    for option in options(kind):
        origin = dict if is_struct(option) else typing.get_origin(option)
        if origin in (dict, list) and isinstance(value, origin):
            return option
    return None


def is_struct(kind: Any) -> bool:
    return hasattr(kind, "__struct_fields__")


def inner(holder: Any, key: object) -> Any:
    """Return the type of what a container has under this key, or None if it knows no such key."""
    if holder is NetworkConfig and key in OTHER_KINDS:
        return dict[typing.get_args(fields(holder)[key])[0], struct_of(key)]  # type: ignore[misc]
    return fields(holder).get(str(key)) if is_struct(holder) else typing.get_args(holder)[-1]


@functools.cache
def fields(struct: Any) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(struct)}
