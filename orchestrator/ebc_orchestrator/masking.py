"""Hiding the secrets in settings that are shown to a person.

A URL that someone typed may hold anything in its password or its query, spaces included. So where
it is unclear how far a secret reaches, more is hidden rather than less. No pattern here scans the
same text twice, so the time stays in proportion to the input.
"""

import re
from functools import cache
from typing import Any

from ebc_core.settings.tree import KeyPath

_HIDDEN = "<hidden>"
_SECRET_KEY = re.compile(
    r"token|passw|passphrase|secret|credential|(?<!^bootstrap-)commands$"
    r"|^(contents|append|dropins|headers|auth|authorization|cookie|pwd)$"
    r"|(^|[-_.])(user-?data|datastore|command|cmd|args|argv|script|(api|access|private)?key)$",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"\s*+[A-Za-z][A-Za-z0-9+.-]*+://")
# A URL whose first part has a colon or an @. A token may stand alone as the user name.
_URL_WITH_LOGIN = re.compile(r"://(?=[^/:@]*+[:@])")
_LOGIN_WITHOUT_SCHEME = re.compile(r"\s*+[^/\s:]*+:(?!//|\s)")
_QUERY_WITHOUT_SCHEME = re.compile(r"\s*+[^\s?]*+\?[^\s=]*+=")
_ASSIGNED_SECRET = re.compile(r"((?:passw(?:or)?d|token|secret)=).+", re.IGNORECASE)


def masked(path: KeyPath, value: Any) -> Any:
    if isinstance(value, dict):
        return {masked_key(key): masked((*path, key), item) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(path, item) for item in value]
    if isinstance(value, bool):
        return value
    # Under `provision` the third part is a path or a name that the user chose, not a field.
    has_chosen_name = path[:1] == ("provision",) and path[1:2] not in (
        ("fetch",),
        ("default-user",),
    )
    if path[:2] == ("provision", "commands") and path[3:] in (("when",), ("on-failure",)):
        return value
    if path[:3] == ("provision", "power", "condition"):
        return _HIDDEN
    if any(map(_is_secret, path[:2] + path[3:] if has_chosen_name else path)):
        return _HIDDEN
    if not isinstance(value, str):
        return value
    if "PRIVATE KEY-----" in value or value.lstrip()[:5].lower() == "data:":
        return _HIDDEN
    is_proxy = any(str(key)[-5:].lower() == "proxy" for key in path[-1:])
    pieces = [value] if is_proxy or _SCHEME.match(value) else value.split("\n")
    text = "\n".join(_without_login_and_query(piece, is_proxy) for piece in pieces)
    return _ASSIGNED_SECRET.sub(rf"\1{_HIDDEN}", text)


@cache
def masked_key(key: str) -> str:
    """Some tables, such as those of registry mirrors, have URLs for keys."""
    return _without_login_and_query(key, is_proxy=False) if "://" in key else key


@cache
def _is_secret(key: str | int) -> bool:
    return bool(_SECRET_KEY.search(str(key)))


def _without_login_and_query(text: str, is_proxy: bool) -> str:
    """The login reaches to the last @, and the query from the first ? to the end."""
    login, login_end = _login_start(text, is_proxy), text.rfind("@")
    query = _query_start(text)
    shown, hidden_query = (text[:query], _HIDDEN) if 0 < query < len(text) else (text, "")
    if login is None or login > login_end or login >= len(shown):
        return shown + hidden_query
    if login_end >= len(shown):  # A ? in the password, or an @ in the query.
        return text[:login] + _HIDDEN
    return text[:login] + _HIDDEN + shown[login_end:] + hidden_query


def _login_start(text: str, is_proxy: bool) -> int | None:
    if is_proxy:
        return scheme.end() if (scheme := _SCHEME.match(text)) else 0
    if _LOGIN_WITHOUT_SCHEME.match(text):
        return 0
    return url.end() if (url := _URL_WITH_LOGIN.search(text)) else None


def _query_start(text: str) -> int:
    """The place after the ?, or 0 if there is no query."""
    url = 0 if _QUERY_WITHOUT_SCHEME.match(text) else text.find("://")
    return text.find("?", url) + 1 if url >= 0 else 0
