"""What a run needs to go on without the vendor data that fails, which nobody can correct."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.runtime.errors import Failure
from ebc_core.schema.vendor_entries import Choice
from ebc_core.settings.by_name import without_withdrawn
from ebc_core.settings.tree import lookup

_REPOSITORIES = ("/etc/apt/*.list", "/etc/apt/*.d/*", "/etc/yum.repos.d/*")


class _Layer(msgspec.Struct):
    settings: dict[str, Any]
    vendor: list[tuple[list[str], Any]] = []


class _Delivery(msgspec.Struct):
    layers: list[_Layer]


@contextmanager
def repositories_restored_on_failure(choice: Choice | None) -> Iterator[None]:
    """Take back the repositories of a failed attempt, since the vendor's would fail the next."""
    if not _has_packages(choice):
        yield
        return
    before = {path: (Path(path).read_bytes(), os.stat(path).st_mode) for path in _repositories()}
    try:
        yield
    except (Failure, OSError):
        for path in _repositories():
            if path not in before:
                files.remove(path)
            elif Path(path).read_bytes() != before[path][0]:
                files.write(path, before[path][0], before[path][1] & 0o777)
        raise


def _has_packages(choice: Choice | None) -> bool:
    whole, owners = (lookup(each, "provision", "packages") for each in choice or ({}, {}))
    return bool(whole != owners)


def _repositories() -> list[str]:
    root = glob.escape(node.root().rstrip("/"))
    return [
        path for each in _REPOSITORIES for path in glob.glob(root + each) if os.path.isfile(path)
    ]


def delivered() -> Choice | None:
    """Return the delivered settings with and without vendor data, or None if they have none."""
    try:
        delivery = state.read_struct(state.DELIVERY, _Delivery) or _Delivery([])
        choice = Choice.of([(layer.settings, layer.vendor) for layer in delivery.layers])
        is_unedited = choice and without_withdrawn(choice.whole) == state.read_settings()
    except (Failure, OSError):
        return None  # The error that led here matters more.
    return choice if is_unedited else None
