"""The migration to given.json, from the five files in which release 0.2.0 kept the same."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ebc_core import state
from ebc_core.runtime.errors import Failure

# Each file with its one key, and the field of `Given` that takes its value.
_FILES = (
    (f"{state.DIRECTORY}/written.json", "paths", "paths"),
    (f"{state.DIRECTORY}/leftovers.json", "leftovers", "dropped"),
    (f"{state.DIRECTORY}/platform-keys.json", "keys", "platform_keys"),
    (state.OLD_SETTINGS, "settings", "replaced_before_the_upgrade"),
)


def read() -> Iterator[tuple[str, str, Any]]:
    """Yield each old file's name, with a field of `Given` and the value to add to it."""
    for name, key, field in _FILES:
        if (record := state.read_record(name)) is not None:
            yield name, field, record.get(key)
    if "users" in (record := state.read_record(state.SAFE_MODE) or {}):
        try:
            yield state.SAFE_MODE, "by_safe_mode", list(_gifts(record))
        except (LookupError, TypeError, AttributeError):
            raise state.damaged(state.SAFE_MODE) from None


def remove() -> None:
    """Remove what `read` gives. Call this only once given.json holds it."""
    for name, _, _ in _FILES:
        state.remove(name)
    with suppress(Failure):
        if "users" in (record := state.read_record(state.SAFE_MODE) or {}):
            state.write_record(state.SAFE_MODE, {"reason": record.get("reason")})


def _gifts(safe_mode: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name, grant in safe_mode["users"].items():
        yield {"kind": "sudo", "name": name}
        if grant.get("is_new"):
            yield {"kind": "user", "name": name}
        for kind, key in (("SSH key", "keys"), ("membership", "groups")):
            yield from ({"kind": kind, "name": name, "item": item} for item in grant.get(key, ()))
        for kind in filter(grant.get, ("password", "shell")):
            yield {"kind": kind, "name": name, "before": grant[kind][0], "item": grant[kind][1]}
    yield from ({"kind": "file", "name": path} for path in safe_mode.get("files", ()))
