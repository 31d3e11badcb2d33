"""Reading and writing the stored files."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from ebc_core.runtime import files, log, node, planning
from ebc_core.runtime.errors import Failure
from ebc_core.state import borrowing
from ebc_core.state.table import (
    ACCESS,
    APPLIED,
    DELIVERY,
    DIRECTORY,
    GATHERED,
    REPORTS,
    SETTINGS,
    TABLE,
    UNSAVED,
)

_Struct = TypeVar("_Struct")


_BORROWERS = (os.path.basename(DELIVERY), os.path.basename(ACCESS))
_DEEPEST = 100  # Above the limit on user data's nesting, and far below Python's on recursion.


_unwritten: list[dict[str, str]] = []  # For each `in_memory_if_unwritable`: the texts, by path.


@contextmanager
def in_memory_if_unwritable() -> Iterator[None]:
    """Let the block go on with any JSON file that cannot be written, and keep that under /etc."""
    _unwritten.append({})
    with suppress(Failure):
        _unwritten[-1] |= (read_record(UNSAVED) or {}).get("files", {})
    try:
        yield
    finally:
        if lost := _unwritten.pop():
            names = ", ".join(map(os.path.basename, lost))
            log.warn(f"{node.path(DIRECTORY)} is full or read-only, so there is no new {names}")
        with suppress(OSError):
            if lost:
                _write_json(UNSAVED, {"version": 1, "files": lost})
            else:
                remove(UNSAVED)


def move_unsaved_back() -> None:
    if record := read_record(UNSAVED):
        for name, text in record.get("files", {}).items():
            _write_json(name, json.loads(text))
        remove(UNSAVED)


def may_stay_in_memory() -> bool:
    return bool(_unwritten)


def exists(name: str) -> bool:
    return any(name in each for each in _unwritten) or os.path.exists(node.path(name))


def mark(marker: str) -> None:
    files.write(node.path(marker, follow=False), b"", 0o644)


def remove(name: str) -> bool:
    """Remove a file of the node, and tell whether it was there."""
    was_in_memory = any(each.pop(name, "") for each in _unwritten)
    return files.remove(node.path(name, follow=False)) or was_in_memory


def stored_files(lifetime: str) -> list[str]:
    """Return the files with this lifetime. Those that are not in a folder's row may be absent."""
    found = []
    for path in (path for path, own, _ in TABLE if own == lifetime):
        found += files_in(path) if path.endswith("/") else [path]
    return found


def files_in(folder: str) -> list[str]:
    """Return the paths of the files in a folder of the node, at any depth."""
    top = node.path(folder := folder.removesuffix("/"))
    inside = (f"{place[len(top) :]}/{name}" for place, _, names in os.walk(top) for name in names)
    return [folder + each for each in sorted(inside)]


def request_first_boot() -> None:
    """Have the next boot gather and apply again."""
    remove(GATHERED)
    remove(APPLIED)


def read_json(name: str) -> dict[str, Any] | None:
    """Return the JSON object in a file of the node, or None if there is no such file."""
    if _unwritten and name in _unwritten[-1]:
        return dict(json.loads(_unwritten[-1][name]))
    path = node.path(name)
    try:
        with open(path, "rb") as file:
            content = json.load(file)
    except FileNotFoundError:
        return None
    except PermissionError as error:
        planning.pass_over_unreadable(error, DIRECTORY)
        return None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise damaged(name, "it is not a JSON object")
    return content


def _write_json(name: str, content: dict[str, Any]) -> None:
    if name.startswith(DIRECTORY):
        files.make_directory(node.path(DIRECTORY), 0o700)
    text = json.dumps(content, indent=2, ensure_ascii=False)
    files.write(node.path(name, follow=False), text.encode(errors="backslashreplace") + b"\n")


def write_json(name: str, content: dict[str, Any]) -> None:
    try:
        if not _unwritten:
            move_unsaved_back()  # Or it would later undo this write.
        _write_json(name, content)
    except OSError:
        if not _unwritten:
            raise
        _unwritten[-1][name] = json.dumps(content)
    else:
        if _unwritten:
            _unwritten[-1].pop(name, None)


def read_record(name: str, version: int = 1) -> dict[str, Any] | None:
    record = read_json(name)
    if record is not None and type(record.get("version")) is not int:
        raise damaged(name)
    if record and record["version"] == borrowing.VERSION and os.path.basename(name) in _BORROWERS:
        return _with_borrowed_texts(name, record)
    if record is not None and record.pop("version") != version:
        raise Failure(
            f"{node.path(name)} is not in format version {version}; "
            "if a newer release wrote it, upgrade early-boot-config"
        )
    return record


def _with_borrowed_texts(name: str, record: dict[str, Any]) -> dict[str, Any]:
    del record["version"]
    settings = None
    with suppress(Failure):  # Whoever needs the settings themselves reports their damage.
        settings = read_json(f"{os.path.dirname(name)}/{os.path.basename(SETTINGS)}")
    try:
        return borrowing.with_texts(record, settings or {})
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise damaged(name) from None


def write_delivery(record: dict[str, Any], settings: dict[str, Any]) -> None:
    """Write delivery.json without the texts of these settings, which are to be written next."""
    write_record(DELIVERY, borrowing.delivery_without_texts(record, settings), borrowing.VERSION)


def drop_copies_from_access() -> None:
    """Take the texts that settings.json has out of access.json. Call this as a gather ends."""
    with suppress(Failure, OSError, AttributeError):  # Safe mode can use the file as it is.
        record = read_json(ACCESS) or {}
        if record.pop("version", None) == 1:
            shorter = borrowing.access_without_texts(record, read_settings() or {})
            if shorter != record:
                write_record(ACCESS, shorter, borrowing.VERSION)


def write_record(name: str, record: dict[str, Any], version: int = 1) -> None:
    write_json(name, {"version": version, **record})


def read_struct(name: str, kind: type[_Struct]) -> _Struct | None:
    """Return a record as a msgspec struct."""
    import msgspec

    record = read_record(name)
    try:
        return None if record is None else msgspec.convert(record, kind)
    except (msgspec.ValidationError, UnicodeError):
        raise damaged(name) from None


def damaged(name: str, reason: str = "") -> Failure:
    detail = f": {reason}" if reason else ""
    return Failure(f"{node.path(name)} is damaged{detail}; restore or remove it")


def write_struct(name: str, struct: Any) -> None:
    """Write a msgspec struct as a record, unless the file holds the same already."""
    import msgspec

    if read_struct(name, type(struct)) != struct:
        write_record(name, msgspec.to_builtins(struct))


def is_plain(settings: dict[str, Any]) -> bool:
    """Tell whether a gather could have stored this: not too deep, and no NaN or broken text."""
    level: list[Any] = [settings]
    for _ in range(_DEEPEST):
        below: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                below += [*value, *value.values()]
            elif isinstance(value, list):
                below += value
            elif not _is_plain_value(value):
                return False
        if not (level := below):
            return True
    return False


def _is_plain_value(value: object) -> bool:
    if isinstance(value, str):
        return value.isascii() or not re.search("[\ud800-\udfff]", value)
    return not isinstance(value, float) or abs(value) < float("inf")


def read_settings() -> dict[str, Any] | None:
    settings = read_json(SETTINGS)
    if settings is not None and not is_plain(settings):
        raise damaged(SETTINGS)
    return settings


def delivered_settings() -> dict[str, Any] | None:
    """Return settings.json, for the steps that come after the gather."""
    settings = read_settings()
    try:
        stale = (read_record(REPORTS["gather"]) or {}).get("outcome", "ok") != "ok"
    except Failure:
        stale = False  # A damaged report is no reason to hold back good settings.
    if settings is not None and stale:
        log.advise(
            "the last gather did not succeed, so the settings delivered before it are used; "
            "see `early-boot-config status`"
        )
    return settings
