"""`provision.timezone`."""

from typing import Annotated

from ebc_core.schema.base import Closed, matching

PHASE = "files"
WRITES = {"timezone": "/etc/localtime"}

TIMEZONE_PATTERN = r"[\w+-]+(?:/[\w+-]+)*"


Timezone = Annotated[str, matching(TIMEZONE_PATTERN, "a time zone, such as Europe/Oslo")]


class Keys(Closed, frozen=True):
    timezone: Timezone | None = None
    """A name under /usr/share/zoneinfo, such as Europe/Oslo."""
