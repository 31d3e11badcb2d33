"""The cluster token, and the keys that come from it. All go through scrypt, to slow a guess."""

import hashlib
import os
import re
import sys
from functools import lru_cache

from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.sections.cluster import SHORTEST_TOKEN

EXAMPLE = "replace-this-example-token"


class ExampleToken(Failure):
    def __init__(self) -> None:
        super().__init__(
            "the cluster token is the example's, which anyone can read, so no new cluster is made "
            "with it; replace it with one from `ebc-cluster token`"
        )


@lru_cache(maxsize=1)  # Once in a run.
def warn_if_example(token: str) -> None:
    if normalised(token) == EXAMPLE:
        log.warn(
            "THIS CLUSTER IS NOT SECURE: its token is the example's, so anyone can work out its "
            "join token and decrypt its CAs in the datastore. Replace it with `ebc-cluster "
            "rotate-token`; see docs/cluster/operations.md"
        )


def generate() -> str:
    return os.urandom(32).hex()


def normalised(text: str) -> str:
    """Return a token without the prefix of k3s's long form, K10HASH::USER:PASSWORD."""
    return re.sub(r"\AK10(?:[0-9a-fA-F]{64})?::[^:]*:(?=.)", "", text.strip())


def read(path: str) -> str:
    """From a file, or from stdin for "-"."""
    if path == "-" and sys.stdin is None:
        raise Failure("stdin is closed; name a token file, or pipe the token to stdin")
    data = sys.stdin.buffer.read(limits.USER_DATA) if path == "-" else limits.read_file(path)
    if data is None:
        raise Failure(f"the token file {path} does not exist")
    try:
        text = data.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise Failure(f"the token file {path} is not UTF-8; save it as UTF-8") from None
    if len(text) < SHORTEST_TOKEN or not text.isprintable():
        raise Failure(
            f"the token file {path} must hold one line of {SHORTEST_TOKEN} characters or more; "
            "see `ebc-cluster token`"
        )
    return normalised(text)


@lru_cache(maxsize=8)
def derive(token: str, salt: bytes, size: int = 32) -> bytes:
    """Derive a key from the token with scrypt.

    These parameters are part of the record's format, and of the join token.
    """
    secret = token.encode()
    try:
        return hashlib.scrypt(secret, salt=salt, n=2**15, r=8, p=1, maxmem=2**26, dklen=size)
    except (ValueError, AttributeError) as error:  # Python may also be built without scrypt.
        raise Failure(
            f"this system's OpenSSL cannot compute scrypt ({error}), which ebc-cluster needs for "
            "the token; FIPS mode forbids scrypt, so run servers with FIPS mode off"
        ) from None


def join_token(token: str) -> str:
    """The token that nodes join with: derived from the cluster token, in kubeadm's form."""
    number = int.from_bytes(derive(token, b"early-boot-config join token 1"))
    digits = "".join(
        "0123456789abcdefghijklmnopqrstuvwxyz"[number // 36**n % 36] for n in range(22)
    )
    return f"{digits[:6]}.{digits[6:]}"
