"""Reading and writing the stored files, and the lock under which commands change them."""

import errno
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TypeVar

from ebc_core.runtime import files, log, node, planning, report
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.state import activity
from ebc_core.state.table import (
    APPLIED,
    DIRECTORY,
    GATHERED,
    PUBLIC,
    REPORTS,
    SAFE_MODE,
    SETTINGS,
    TABLE,
    UNSAVED,
)

_Struct = TypeVar("_Struct")


_MOST_WARNINGS, _LONGEST_WARNING = 500, 2000
_DEEPEST = 100  # Above the limit on user data's nesting, and far below Python's on recursion.


# By process, since a forked child has no turn: the descriptor that holds the lock.
_turns: dict[int, int] = {}
_unwritten: list[dict[str, str]] = []  # For each `in_memory_if_unwritable`: the texts, by path.


@contextmanager
def turn() -> Iterator[None]:
    """Wait until no other command is changing the node, and keep them all out.

    The caller may have its turn already.
    """
    if is_new := os.getpid() not in _turns:
        _turns[os.getpid()] = _take_lock()
        with suppress(Failure, OSError):
            _move_unsaved_back()
    try:
        with _in_public() if is_new else nullcontext():
            yield
    finally:
        if is_new and os.getpid() in _turns:
            os.close(_turns.pop(os.getpid()))


@contextmanager
def _in_public() -> Iterator[None]:
    """Let every user see that the node is being changed and, afterwards, with what outcome."""
    with activity.shown():
        try:
            yield
        finally:
            publish()


def publish() -> None:
    """Bring up to date what `status` shows without root."""
    if exists(REPORTS["gather"]) or exists(PUBLIC) or exists(SAFE_MODE):
        from ebc_core.state import public  # It is built on this module.

        public.publish()


def _take_lock() -> int:
    try:
        return files.take_lock(node.path(DIRECTORY))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EROFS):
            raise
        return files.take_lock(node.root())  # The folder cannot be made, and safe mode must run.


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let other commands in for a while, since a user's command may call one of ours."""
    if (held := _turns.pop(os.getpid(), None)) is not None:
        os.close(held)
    try:
        yield
    finally:
        if held is not None:
            _turns[os.getpid()] = _take_lock()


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


def _move_unsaved_back() -> None:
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
            _move_unsaved_back()  # Or it would later undo this write.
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
    if record is not None and record.pop("version") != version:
        raise Failure(
            f"{node.path(name)} is not in format version {version}; "
            "if a newer release wrote it, upgrade early-boot-config"
        )
    return record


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


@contextmanager
def recording(name: str, **details: Any) -> Iterator[dict[str, Any]]:
    """Keep a step's outcome and warnings for `status`, with details that the step may fill in."""
    started, clock = report.timestamp(), time.monotonic()

    def record(outcome: str, error: str | None = None) -> None:
        seconds = round(time.monotonic() - clock, 3)
        summary = {"outcome": outcome, "started": started, "seconds": seconds, "error": error}
        write_record(name, summary | details | ({"warnings": _kept(warnings)} if warnings else {}))

    with log.collecting_warnings() as warnings:
        record("unfinished")  # What `status` finds after a kill or a power cut.
        publish()
        try:
            yield details
            record("ok")
        except (Failure, OSError) as error:
            with suppress(OSError):  # A full disk must not hide the first error.
                record("failed", describe_error(error))
            raise


def _kept(warnings: list[str]) -> list[str]:
    """Return each warning once, within the limits. Advice comes last, so it is dropped first."""
    kept = sorted(dict.fromkeys(warnings), key=log.is_advice)[:_MOST_WARNINGS]
    half = _LONGEST_WARNING // 2
    short = (x if len(x) <= _LONGEST_WARNING else f"{x[:half]}...{x[-half:]}" for x in kept)
    return [text.encode(errors="backslashreplace").decode() for text in short]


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
