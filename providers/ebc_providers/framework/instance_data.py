"""What a provider gives the gather for `cloud-init query`, beside its settings."""

import os
import re
from collections.abc import Mapping
from typing import Any

from ebc_core.runtime import conditions, deadline, etc_cloud, log
from ebc_core.runtime.budget import Budget
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, to_json_value
from ebc_core.userdata.origin import Facts

_SECONDS = 20
# A template sees these too, but they are never stored: user data may hold a password.
_NOT_STORED = r"(?i)(user|vendor|custom)[-_]?data|passw|admin_pass|random_seed"


def of(facts: Facts) -> Table:
    """Return cloud-init's `ds`, or nothing if no gather is going to store it."""
    if conditions.STARTED_VARIABLE not in os.environ or not etc_cloud.is_ours():
        return {}
    try:
        with deadline.at_most(_SECONDS):
            return {"ds": to_json_value(_storable(facts.whole_ds()))}
    except (Failure, RecursionError) as error:
        log.advise(f"`cloud-init query` lacks the platform's own metadata: {error}")
        return {}


def as_text(documents: Mapping[str, bytes | None]) -> str:
    """Return a source's documents as they were given, but for gzip."""
    from ebc_core.userdata.envelopes import gzip  # Only `cloud-init query` comes here.

    texts = (
        gzip.gunzip(data, name, Budget()) if data.startswith(gzip.GZIP_MAGIC) else data
        for name, data in documents.items()
        if data
    )
    return b"\n".join(texts).decode(errors="replace")


def _storable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_storable, value))
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if not isinstance(value, Mapping):
        return value
    return {str(k): _storable(v) for k, v in value.items() if not _is_secret(str(k), v)}


def _is_secret(key: str, value: object) -> bool:
    return str(value).lower() not in ("", "true", "false") and bool(re.search(_NOT_STORED, key))
