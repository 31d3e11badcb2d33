"""`provision.locale`."""

from typing import Annotated

from ebc_core.schema.base import Closed, matching

PHASE = "files"

Locale = Annotated[str, matching(r"\w[\w.@-]*", "a locale, such as en_US.UTF-8")]


class Keys(Closed, frozen=True):
    locale: Locale | None = None
    """The system's LANG, such as en_US.UTF-8. A missing locale is installed."""
