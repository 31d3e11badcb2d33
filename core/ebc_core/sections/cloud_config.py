"""`provision.cloud-config`: what to do about the keys of a cloud-config that we cannot act on."""

from ebc_core.schema.base import Closed


class CloudConfig(Closed, frozen=True):
    skip_keys: list[str] = []
    """Unsupported keys of a cloud-config to go on without, such as snap. "*" is all of them."""
    unsupported: dict[str, str] = {}
    """Each unsupported key that a cloud-config holds, with its place. The decoder sets this."""
