"""Base64, as people and tools really write it."""

import binascii


def from_base64(text: bytes) -> bytes:
    """Line breaks and missing padding are fine. Any other fault is a ValueError."""
    text = b"".join(text.split()).rstrip(b"=")
    return binascii.a2b_base64(text + b"=" * (-len(text) % 4), strict_mode=True)
