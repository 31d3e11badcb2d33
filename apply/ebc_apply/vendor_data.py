"""What a run needs to go on without the vendor data that fails, which nobody can correct."""

import glob
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from ebc_core import state
from ebc_core.runtime import files, node
from ebc_core.runtime.errors import Failure
from ebc_core.schema.vendor_entries import Choice
from ebc_core.settings.by_name import without_withdrawn
from ebc_core.settings.setting_files import entries
from ebc_core.settings.tree import lookup

_REPOSITORIES = ("/etc/apt/*.list", "/etc/apt/*.d/*", "/etc/yum.repos.d/*")
# The keys of the files that add to the package manager's configuration, and can be done without.
ADDED_TO_REPOSITORIES = tuple(f"files.{pattern}" for pattern in _REPOSITORIES[1:])


class _Layer(msgspec.Struct):
    settings: dict[str, Any]
    vendor: list[tuple[list[str], Any]] = []


class _Delivery(msgspec.Struct):
    layers: list[_Layer]


@contextmanager
def attempt_at_packages(choice: Choice | None, kept: Collection[str]) -> Iterator[None]:
    """Disable the vendor's files that are not in `kept`. On failure, restore all repositories.

    Otherwise a repository of the vendor's that failed one attempt would fail the next.
    """
    if not choice:
        yield
        return
    before = {path: (Path(path).read_bytes(), os.stat(path).st_mode) for path in _repositories()}
    try:
        for name, file in entries(choice.whole, "provision", "files"):
            is_left_out = name not in kept and lookup(file, "contents") is not None
            if is_left_out and (path := node.path(name, follow=False)) in before:
                os.rename(path, f"{path}.disabled")  # apt and dnf pass over such a name.
        yield
    except (Failure, OSError):
        for path in set(_repositories()) - before.keys():
            files.remove(path)
        for path, (data, mode) in before.items():
            if not os.path.exists(path) or Path(path).read_bytes() != data:
                files.write(path, data, mode & 0o777)
        raise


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
