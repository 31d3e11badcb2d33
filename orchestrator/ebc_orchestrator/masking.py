"""Hiding the secrets in settings that are shown to a person."""

import re
from typing import Any

from ebc_core.userdata.tree import KeyPath

_SECRET_KEY = re.compile(
    r"token|passw|passphrase|secret|credential|^(contents|append|dropins|headers|auth|pwd)$"
    r"|(^|[-_.])(user-?data|datastore|command|(api|access|private)?key)$",
    re.IGNORECASE,
)
# A password may hold / or @, and a token may stand alone as the user name.
_URL_USER = re.compile(r"(^|://)(?:[^/\s:@]*+:[^\s@]*+@|(?<=://)[^/\s@]*+@)(?:[^/\s]*@)?")
_URL_QUERY = re.compile(r"(://[^\s?]{1,2000}+\?)\S+")
_HIDDEN = "<hidden>"


def masked(path: KeyPath, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: masked((*path, key), item) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(path, item) for item in value]
    if isinstance(value, bool):
        return value
    # Under `provision` the third part is a path or a name that the user chose, not a field.
    fields = path[:2] + path[3:] if path[:1] == ("provision",) else path
    if any(_SECRET_KEY.search(str(field)) for field in fields):
        return _HIDDEN
    if not isinstance(value, str):
        return value
    if "PRIVATE KEY-----" in value or value.startswith("data:"):
        return _HIDDEN
    return _URL_QUERY.sub(rf"\1{_HIDDEN}", _URL_USER.sub(rf"\1{_HIDDEN}@", value))
