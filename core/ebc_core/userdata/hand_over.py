"""How a provider that fails hands the gather what it could read, for safe mode."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ebc_core.runtime import conditions, entry, offline
from ebc_core.runtime.errors import Failure
from ebc_core.settings import settings_json
from ebc_core.settings.tree import Table

if TYPE_CHECKING:
    from ebc_core.userdata.origin import Origin

_documents: "dict[Origin, dict[str, bytes]]" = {}  # What this provider has had in its hands.


def note(documents: Mapping[str, bytes | None], origin: "Origin") -> None:
    """Keep these documents, to be read again if the provider fails."""
    _documents.setdefault(origin, {}).update({name: x for name, x in documents.items() if x})


def give(settings: Table) -> None:
    """Print what safe mode and the first network can use, unless we are run by hand."""
    if _is_wanted():
        entry.output(settings_json.dumps_salvaged(settings))


@contextmanager
def on_failure() -> Iterator[None]:
    try:
        yield
    except (Failure, OSError):
        if _documents and _is_wanted():
            give({})  # The time may be up, and this asks for more.
            give(_salvaged())
        raise
    finally:
        _documents.clear()


def as_meant() -> Table:
    """Return the way in that valid user data was meant to give, if it has misplaced its keys."""
    return _salvaged() if _is_wanted() and any(x.has_misplaced_keys for x in _documents) else {}


def _salvaged() -> Table:
    from ebc_core.userdata.salvage.reading import salvage

    return salvage(_documents, fetch=not offline.is_on())


def _is_wanted() -> bool:
    return conditions.STARTED_VARIABLE in os.environ
