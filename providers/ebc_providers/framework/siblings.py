"""The other providers of this run, for a payload that two of them can see."""

import os

from ebc_core.runtime import cloud_init, conditions


def reads(platform: str, kind: str = "user-data") -> bool:
    """Whether that platform's provider is at work beside this one. Run by hand, none is."""
    started = os.environ.get(conditions.STARTED_VARIABLE, "").split("/")
    return f"{platform}-{kind}-provider" in started and not cloud_init.is_enabled()
