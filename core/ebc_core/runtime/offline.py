"""A provider's side of the offline pass, in which it may read only local sources."""

import os

from ebc_core.runtime import conditions, log

VARIABLE = "EARLY_BOOT_CONFIG_OFFLINE"
skipped: list[str] = []  # What this provider has left for its second run.


def is_on() -> bool:
    return os.environ.get(VARIABLE) == "1"


def skips(source: str) -> bool:
    """Tell whether a source on the network must be left out, and note it if so."""
    if is_on():
        # The gather is about to start us again, so to its log this is no news.
        say = log.debug if conditions.STARTED_VARIABLE in os.environ else log.info
        say(f"{source} is not fetched while {VARIABLE} is set")
        skipped.append(source)
    return is_on()
