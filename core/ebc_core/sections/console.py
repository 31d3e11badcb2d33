"""`provision.console`."""

from typing import Annotated

from msgspec import Meta

from ebc_core.schema.base import Closed

PHASE = None


class Console(Closed, frozen=True):
    failed_output_lines: Annotated[int, Meta(ge=0, le=200, description="from 0 to 200")] = 0
    """How many of a failed command's last lines the console shows. They may hold secrets."""


class Keys(Closed, frozen=True):
    console: Console | None = None
    """What the console shows of a boot."""
