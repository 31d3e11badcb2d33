"""The digests of files that hold a secret.

A plain SHA-256 would let anyone with a copy of a record test guesses at a password. So it goes
through an HMAC, whose random key is in no record or report, and which `seal` removes.
"""

import hmac
import os
from collections.abc import Callable

from ebc_core import state
from ebc_core.runtime import files, limits, node


def make_key() -> None:
    """Make the key if there is none. The caller has the turn at the state."""
    if not state.exists(state.DIGEST_KEY):
        files.make_directory(node.path(state.DIRECTORY), 0o700)
        files.write(node.path(state.DIGEST_KEY, follow=False), os.urandom(32))


def keying() -> Callable[[str], str]:
    """Return the function from a plain digest to the one that is stored."""
    key = state.exists(state.DIGEST_KEY) and limits.read_node_file(state.DIGEST_KEY)
    used = key or os.urandom(32)  # A dry run makes no key.
    return lambda plain: hmac.new(used, plain.encode(), "sha256").hexdigest()
