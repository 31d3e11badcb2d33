"""What the commands leave for each other on a node: settings, markers and versioned records."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from ebc_core.runtime import files, log, node, report
from ebc_core.runtime.errors import Failure, describe_error

_Struct = TypeVar("_Struct")

DIRECTORY = "/var/lib/early-boot-config"
SETTINGS = f"{DIRECTORY}/settings.json"
DELIVERY = f"{DIRECTORY}/delivery.json"
RUN_REPORT = f"{DIRECTORY}/last-run.json"
APPLY_REPORT = f"{DIRECTORY}/last-apply.json"
APPLY_JOURNAL = f"{DIRECTORY}/applied.json"
WRITTEN = f"{DIRECTORY}/written.json"
DONE_ONCE = f"{DIRECTORY}/done-once.json"
HOST_KEY_OWNER = f"{DIRECTORY}/host-key-owner"
PLATFORM_ENV = f"{DIRECTORY}/platform.env"
# Which disks have had their one wipe. Only sealing an image may remove it.
DISKS = f"{DIRECTORY}/disks.json"
NETWORK_RECORD = f"{DIRECTORY}/network.json"
# The layers that the offline pass has found, and their network once it has been put in force.
FIRST_NETWORK = "/run/early-boot-config/offline/network.json"
FIRST_NETWORK_IN_FORCE = "/run/early-boot-config/offline/in-force.json"
# The gather's unit makes this folder. A file `done` in it keeps a late offline pass from starting.
GATHERING = "/run/early-boot-config/gather"
ACCESS = f"{DIRECTORY}/access.json"
SAFE_MODE = f"{DIRECTORY}/safe-mode.json"
EARLIER_SETTINGS = f"{DIRECTORY}/earlier-settings.json"
LEFTOVERS = f"{DIRECTORY}/leftovers.json"
PLATFORM_KEYS = f"{DIRECTORY}/platform-keys.json"
CLUSTER_DIRECTORY = f"{DIRECTORY}/cluster"
CLUSTER_SYNC = f"{CLUSTER_DIRECTORY}/sync.json"

# Only the systemd units test the markers; a command run by hand always does its job.
GATHERED = "/var/lib/bottlerocket/early-boot-config.ran"
APPLIED = f"{DIRECTORY}/apply.ran"
SUMMARY_DUE = f"{DIRECTORY}/summary.due"

_DEEPEST = 100  # Above the limit on user data's nesting, and far below Python's on recursion.


def exists(name: str) -> bool:
    return os.path.exists(node.path(name))


def mark(marker: str) -> None:
    files.write(node.path(marker, follow=False), b"", 0o644)


def unmark(marker: str) -> None:
    files.remove(node.path(marker, follow=False))


def request_first_boot() -> None:
    """Have the next boot gather and apply again."""
    unmark(GATHERED)
    unmark(APPLIED)


def read_json(name: str) -> dict[str, Any] | None:
    """The JSON object in a file of the node, or None if there is no such file."""
    path = node.path(name)
    try:
        with open(path, "rb") as file:
            content = json.load(file)
    except FileNotFoundError:
        return None
    except PermissionError as error:
        node.pass_over_unreadable(error, DIRECTORY)
        return None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise damaged(name, "it is not a JSON object")
    return content


def write_json(name: str, content: dict[str, Any]) -> None:
    if name.startswith(DIRECTORY):
        files.make_directory(node.path(DIRECTORY), 0o700)
    text = json.dumps(content, indent=2, ensure_ascii=False)
    files.write(node.path(name, follow=False), text.encode(errors="backslashreplace") + b"\n")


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
    """A record as a msgspec struct."""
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
    """Keep a step's outcome for `status`, with details that the step may fill in."""
    started, clock = report.timestamp(), time.monotonic()

    def record(outcome: str, error: str | None = None) -> None:
        seconds = round(time.monotonic() - clock, 3)
        summary = {"outcome": outcome, "started": started, "seconds": seconds, "error": error}
        write_record(name, summary | details)

    record("unfinished")  # What `status` finds after a kill or a power cut.
    try:
        yield details
        record("ok")
    except (Failure, OSError) as error:
        with suppress(OSError):  # A full disk must not hide the first error.
            record("failed", describe_error(error))
        raise


def is_plain(settings: dict[str, Any]) -> bool:
    """Whether a gather could have stored this: not too deep, and no NaN or broken text."""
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
    """settings.json, for the steps that come after gathering."""
    settings = read_settings()
    try:
        stale = (read_record(RUN_REPORT) or {}).get("outcome", "ok") != "ok"
    except Failure:
        stale = False  # A damaged report is no reason to hold back good settings.
    if settings is not None and stale:
        log.warn(
            "the last gather did not succeed, so the settings delivered before it are used; "
            "see `early-boot-config status`"
        )
    return settings
