"""Telling SSH public keys apart, and naming them as `ssh-keygen -l` does."""

import base64
import binascii
import hashlib
import re

# The type, the data and the comment. In authorized_keys, options may come first.
PATTERN = r"(?<![\w-])((?:ssh|ecdsa|sk)-[\w@.-]{1,80})[ \t]+(AAAA[A-Za-z0-9+/=]*)(.*)"


def data_of(line: str) -> str | None:
    """The part of a line that makes it one key and no other. None if the line holds no key."""
    found = None if line.lstrip().startswith("#") else re.search(PATTERN, line)
    return found[2] if found else None


def describe(line: str) -> str:
    """The key's fingerprint and its comment."""
    found = re.search(PATTERN, line)
    try:
        data = base64.b64decode(found[2]) if found else b""
    except binascii.Error:
        data = b""
    if not (found and data):
        return "a malformed key"
    fingerprint = base64.b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"SHA256:{fingerprint} {found[3].strip()[:60]}".rstrip()
