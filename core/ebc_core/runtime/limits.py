"""The limits on input, and reading within them."""

import os

from ebc_core.runtime import node
from ebc_core.runtime.errors import Failure

USER_DATA = 16 << 20
ENCODED_USER_DATA = 24 << 20  # Room for that much as base64, in an envelope.
PROVIDER_OUTPUT = 64 << 20
NESTING = 64
REFERENCE_DEPTH = 10
UNPACKED = 4 * USER_DATA  # What all the layers of gzip in one source may give, added up.
TABLES = 300_000  # Tables and arrays in one document.
VALUES = 1_000_000  # Items of arrays and inline tables in one TOML or JSON document.
YAML_VALUES = 300_000  # Keys and plain values in all the YAML of one source, which is slower.
MIME_PARTS = 10_000
MIME_HEADERS = 100  # In one part.
TEMPLATE_SECONDS = 5  # Of processor time, for all the templates in one source.
TEMPLATE_MEMORY = 256 << 20
PLAIN_PASSWORDS = 500  # In one source. Hashing one is slow by design.

TOO_LARGE = f"user data is over the limit of {USER_DATA >> 20} MiB (after decompression)"
TOO_DEEP = f"nesting is over the limit of {NESTING} levels"
TOO_MANY_TABLES = f"this is over the limit of {TABLES:,} tables and arrays"
TOO_MANY_VALUES = f"this is over the limit of {VALUES:,} values"

# What each platform carries, in bytes, and whether it carries them as base64 once gzipped.
PLATFORMS = {
    "EC2": (16_384, False),
    "VMware guestinfo": (65_536, True),
    "GCE": (262_144, True),
}


class TooLarge(Failure):
    pass


def read_file(path: str, limit: int = USER_DATA) -> bytes | None:
    """A file's bytes, or None if it is absent. A broken file is never taken for an absent one."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        if os.path.islink(path):
            raise Failure(f"{path} is a link to nothing; fix or remove it") from None
        return None
    if len(data) > limit:
        raise TooLarge(f"{path}: {TOO_LARGE}")
    return data


def read_node_file(name: str, limit: int = USER_DATA) -> bytes | None:
    """`read_file` for a path of the node, whose links are followed inside the root."""
    path = node.path(name)
    data = read_file(path, limit)
    if data is None and os.path.islink(link := node.path(name, follow=False)):
        if path == node.path(os.devnull):
            return b""  # An image has no devices until it boots.
        raise Failure(f"{link} is a link to nothing; fix or remove it")
    return data
