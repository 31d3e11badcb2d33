"""`provision.awaited-includes`: user data in a file that a boothook has yet to write."""

from ebc_core.schema.base import AbsolutePath, Closed

PHASE = None


class Keys(Closed, frozen=True):
    awaited_includes: dict[AbsolutePath, bool] = {}
    """Included files that a boothook has yet to write. Do not set this yourself."""
