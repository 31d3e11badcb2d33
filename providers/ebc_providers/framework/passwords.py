"""A password that a platform gives in plain text. It is hashed here, and goes no further."""

import hashlib

from ebc_core.logins import sha512_crypt


def hashed(password: str, instance_id: str) -> str:
    """Return the same hash each time, since another would replace what the user has chosen."""
    salt = hashlib.sha512(instance_id.encode(errors="replace")).digest()
    return sha512_crypt.crypt(password.encode(errors="replace"), salt)
