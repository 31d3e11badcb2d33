"""What the records share, and turning a mismatch into a sentence that names the key."""

import re
import types
import typing
from collections.abc import Iterable
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from ebc_core.settings.tree import InvalidSetting, KeyPath, dotted, suggestion

_Record = TypeVar("_Record")
_WORDS = {
    "str": "a string",
    "int": "an integer",
    "float": "a number",
    "bool": "a boolean",
    "object": "a table",
    "array": "an array",
}


class Open(msgspec.Struct, rename="kebab", frozen=True):
    """A table shared with other programs, whose unknown keys are theirs."""


class Closed(Open, forbid_unknown_fields=True, frozen=True):
    """A table of our own. A rule across fields is a ValueError from `__post_init__`."""


def matching(pattern: str, description: str) -> msgspec.Meta:
    """Return a constraint on a whole string. The description completes "KEY must be ..."."""
    return msgspec.Meta(pattern=rf"^(?:{pattern})$(?!\n)", description=description)


Line = Annotated[str, matching(r"[^\x00\r\n]*", "one line of text")]
AbsolutePath = Annotated[
    str, matching(r"/[^\x00-\x1f]{0,4000}", "an absolute path with no control characters")
]
Name = Annotated[
    str,
    matching(
        r"(?![0-9]+$)[A-Za-z0-9_][A-Za-z0-9_.@-]{0,31}\$?",
        "one user or group name: up to 32 letters, digits, dots, _ and -, and not a number",
    ),
]
Id = Annotated[int, msgspec.Meta(ge=0, le=2**32 - 2, description="an id from 0 to 4294967294")]


def convert(value: Any, kind: type[_Record], path: KeyPath) -> _Record:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        problem = _problem(value, kind, path)
        assert problem
        raise problem from None


def _problem(value: Any, kind: Any, path: KeyPath) -> InvalidSetting | None:
    """Find the innermost mismatch. msgspec's own messages omit map keys and show values."""
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        message = str(error).partition(" - at `")[0]
    else:
        return None
    for option in _options(kind):
        if problem := _inner_problem(value, option, path):
            return problem
    if message.startswith("Expected") and ", got `" in message:
        wanted, given = (
            " or ".join(
                _WORDS.get(word, word) for word in names.replace(" | null", "").split(" | ")
            )
            for names in message.split("`")[1:4:2]
        )
        return InvalidSetting(f"{dotted(path)} must be {wanted}, not {given}", path)
    for option in _options(kind):
        if typing.get_origin(option) is Literal and not isinstance(value, dict):
            return InvalidSetting(
                f"{dotted(path)} must be one of {', '.join(map(str, typing.get_args(option)))}",
                path,
            )
        fits = getattr(option, "__origin__", None) in (type(value), float)
        if fits and typing.get_origin(option) is Annotated and option.__metadata__[0].description:
            return InvalidSetting(
                f"{dotted(path)} must be {option.__metadata__[0].description}", path
            )
    message = message.replace("Object missing required field", "missing")
    named = [(*path, *keys) for keys in _keys_named(message, value, ())]
    return InvalidSetting(f"{dotted(path)}: {message}", *named)


def _keys_named(message: str, value: Any, above: KeyPath) -> list[KeyPath]:
    """Return the keys that a message names.

    A rule across fields fails for a whole table, and only its message says which it means.
    """
    inside = [
        keys
        for key in (value if isinstance(value, dict) else ())
        if (name := dotted((*above, key))) in message
        and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", message)
        for keys in _keys_named(message, value[key], (*above, key))
    ]
    return inside or [above]


def _options(kind: Any) -> tuple[Any, ...]:
    wrapped = typing.get_origin(kind.__origin__) if typing.get_origin(kind) is Annotated else None
    if wrapped in (typing.Union, types.UnionType, Literal):
        kind = kind.__origin__  # The annotation only describes the key.
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return typing.get_args(kind) if is_union else (kind,)


def _inner_problem(value: Any, kind: Any, path: KeyPath) -> InvalidSetting | None:
    if typing.get_origin(kind) is Annotated:
        kind = kind.__origin__
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    children: Iterable[tuple[Any, Any, KeyPath]] = ()
    if origin is list and isinstance(value, list):
        children = ((item, arguments[0], (*path, index)) for index, item in enumerate(value))
    elif origin is dict and isinstance(value, dict):
        for key in value:
            if problem := _problem(key, arguments[0], (*path, key)):
                return InvalidSetting(f"the key {problem}", *problem.paths)
        children = ((item, arguments[1], (*path, key)) for key, item in value.items())
    elif hasattr(kind, "__struct_fields__") and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        for key in value:
            if key not in fields and kind.__struct_config__.forbid_unknown_fields:
                message = f"{dotted((*path, key))} is unknown; {suggestion(key, fields)}"
                return InvalidSetting(message, (*path, key))
        children = ((value[key], fields[key], (*path, key)) for key in value if key in fields)
    return next(filter(None, (_problem(*child) for child in children)), None)
