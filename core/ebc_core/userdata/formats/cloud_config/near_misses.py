"""Telling which name was meant, where SSH keys stand under one that is nearly right."""

import difflib
import re
from typing import Any

from ebc_core.logins.keys import START

KEY_LIST = "ssh_authorized_keys"
_FOR_KEYS = ("sshauthorizedkeys", "authorizedkeys", "sshauthkeys", "sshkeys", "keys")
_FOR_KEYS_TOO = ("sshpublickeys", "sshpubkeys", "publickeys", "pubkeys")


def is_near(name: str, *words: str) -> bool:
    """Tell whether a name is a slip for one of these. One with a further word in it is not."""
    letters = re.sub("[^a-z]", "", name[:100].lower())
    alike = [x for x in words if x[:1] == letters[:1] and abs(len(x) - len(letters)) <= 2]
    return bool(difflib.get_close_matches(letters, alike, cutoff=0.75))


def names_keys(name: str) -> bool:
    return is_near(name, *_FOR_KEYS, *_FOR_KEYS_TOO) and not re.search("(?i)host|ca", name)


def meant(name: str, value: Any) -> str | None:
    """Return the name under which this value's public keys would be logins, if `name` is near."""
    if name in (KEY_LIST, "users"):
        return None
    items = value if isinstance(value, list) else [value]
    if any(isinstance(x, str) and re.search(START, x) for x in items):
        return KEY_LIST if names_keys(name) else None
    if is_near(name, "user", "users") and any(map(_has_keys, items)):
        return "users" if isinstance(value, list) else "user"
    return None


def _has_keys(user: Any) -> bool:
    return isinstance(user, dict) and "name" in user and any(map(names_keys, user))
