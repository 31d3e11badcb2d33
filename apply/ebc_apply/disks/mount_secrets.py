"""Moving a mount's password out of its options, which every user can read."""

import hashlib
from collections.abc import Sequence

_FOLDER = "/etc/early-boot-config/mount-secrets"


def separated(point: str, kind: str, options: Sequence[str]) -> tuple[list[str], str, str]:
    """Return the options with a file in place of their secret, that file's path, and its text.

    The text is empty if the options hold no secret.
    """
    path = f"{_FOLDER}/{hashlib.sha256(point.encode(errors='replace')).hexdigest()[:16]}"
    kept, text = [], ""
    for word in ",".join(options).split(","):
        name, _, value = word.partition("=")
        if kind == "ceph" and name == "secret":
            word, text = f"secretfile={path}", value
        elif kind in ("cifs", "smb3", "auto") and value:
            if name in ("user", "username") and "%" in value:
                user, _, password = value.partition("%")
                word, text = f"username={user},credentials={path}", f"password={password}\n"
            elif name in ("pass", "password"):
                word, text = f"credentials={path}", f"password={value}\n"
        kept.append(word)
    return kept if text else list(options), path, text
