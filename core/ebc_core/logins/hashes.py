"""Telling what a password field holds."""

import re

_B64 = "[./0-9A-Za-z]"
# The methods whose hashes have a fixed shape, by their prefix. Any other is taken on trust.
_HASHES = {
    "1": rf"[^$]{{0,8}}\${_B64}{{22}}",
    "5": rf"(rounds=\d+\$)?[^$]{{0,16}}\${_B64}{{43}}",
    "6": rf"(rounds=\d+\$)?[^$]{{0,16}}\${_B64}{{86}}",
    **dict.fromkeys(("2a", "2b", "2x", "2y"), rf"\d\d\${_B64}{{53}}"),
    **dict.fromkeys(("y", "gy"), rf"{_B64}+\${_B64}*\${_B64}{{43}}"),
    **dict.fromkeys(("3", "7", "md5", "sha1", "sm3", "sm3y"), r".+"),
}


def is_password_field(field: str) -> bool:
    """Tell whether settings may put this text into /etc/shadow: a whole hash, or only a lock.

    A DES hash is not taken, since a password of 13 letters and digits looks just like one.
    """
    hashed = field.lstrip("!*")
    return not hashed or (hashed.startswith("$") and is_password_hash(hashed))


def is_password_hash(field: str) -> bool:
    """Tell whether crypt(3) could give this text."""
    if method := re.match(r"\$(\w+)[$,](.*)", field):
        return method[1] in _HASHES and bool(re.fullmatch(_HASHES[method[1]], method[2]))
    return bool(re.fullmatch(rf"{_B64}{{13}}|_{_B64}{{19}}", field))  # The two kinds of DES.


def is_usable(field: str) -> bool:
    """Tell whether the field holds a password, and no lock."""
    return bool(field) and field[0] not in "!*"


def secret_in(field: str) -> str:
    """Return the hash in a field, locked or not. Anything shorter is a sign, such as x or NP."""
    return hashed if len(hashed := field.lstrip("!*")) > 2 else ""


def looks_like_a_hash(text: str) -> bool:
    """Tell whether text that may be a plain password was meant as a hash, whole or not."""
    return bool(re.fullmatch(r"!*\$(1|2[abxy]?|5|6|7|y|gy|sha1|md5)(\$[^\s:$]+){2,}", text))
