"""Hiding the secrets in settings that are shown to a person.

A URL that someone typed may hold anything in its password or its query, spaces included. So where
it is unclear how far a secret reaches, more is hidden rather than less. No pattern here scans the
same text twice, so the time stays in proportion to the input.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from ebc_core.logins.keys import START
from ebc_core.settings.tree import KeyPath

HIDDEN = "<hidden>"
_PLAIN_IN_COMMANDS = (("when",), ("before",), ("unless",), ("on-failure",))
_SECRET_KEY = re.compile(
    r"token|passw|passphrase|secret|credential|(?<!^bootstrap-)commands$"
    r"|^(contents|append|dropins|headers|auth|authorization|cookie|config|conf|psk|pin)$"
    r"|(^|[-_.])(user-?data|datastore|command|cmd|args|argv|script|(api|access|private)?key)$"
    r"|(pass|pwd?)$",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"\s*+[A-Za-z][A-Za-z0-9+.-]*+://")
# A URL whose first part has a colon or an @. A token may stand alone as the user name.
_URL_WITH_LOGIN = re.compile(r"://(?=[^/:@]*+[:@])")
_LOGIN_WITHOUT_SCHEME = re.compile(r"\s*+[^/\s:]*+:(?!//|\s)")
_QUERY_WITHOUT_SCHEME = re.compile(r"\s*+[^\s?]*+\?[^\s=]*+=")
_ASSIGNED_SECRET = re.compile(r"((?:passw(?:or)?d|token|secret)=).+", re.IGNORECASE)

# For the text of files.
_SECRET_WORD = re.compile(
    r"token|passw|passphrase|secret|credential|authorization|bearer|cookie"
    r"|((?<!by)pass|pwd?|psk|auth|(?<![a-z])(api|access|private|preshared|auth|license)?key)(?![a-z])"
    r"|(?<![a-z])(r[ow])?community|identified (by|with)|webhook|/services/T\w"
    r"|\$[0-9a-z]{1,2}\$\S",
    re.IGNORECASE,
)
# Options that take a login, and programs that take a password after a one-letter option.
_LOGIN_OPTION = re.compile(
    r"""(?<![^\s"'\[])(?:-[A-Za-z]{0,8}[uUa]|--(?:proxy-)?user)[\s=,"']{0,8}+"""
    r"(?=[^\s:]{1,200}+:)(?!\d+:)"
)
_TAKES_PASSWORD = re.compile(
    r"\b(mysql|mariadb|mongo|redis-cli|ldap|login|ipmitool|sqlcmd|user(add|mod))"
)
_PASSWORD_OPTION = re.compile(r"\s-[pPaw]\s*")
_ASSIGNMENT = re.compile(r"""\s*+(?:export |- |Environment=)?["']?[\w.-]++["']?\s*+[=:]\s*+""")
_PUBLIC_KEY = re.compile(rf"(?:^|\s){START}.*")
_HARMLESS_LINE = re.compile(
    r"\s*+[\w.-]++[\s=:]++(?i:yes|no|true|false)\s*+|\S++ ALL=\([\w:]++\) NOPASSWD: ?ALL"
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+/_=-]{16,}")
_SECRET_FILE = re.compile(
    r"(?i)(^|[/._-])(token|secret|password|credential)s?(\.(txt|json|ya?ml|env|toml))?$"
    r"|\.(key|p12|pfx|keytab)$|[/._-]key\.pem$|/id_(rsa|dsa|ecdsa|ed25519)$|_host_\w+_key$"
    r"|/\.(netrc|pgpass|my\.cnf)$|/g?shadow$"
)
_PUBLIC_FOLDERS = (
    "/etc/pam.d/",
    "/etc/apt/",
    "/usr/share/keyrings/",
    "/usr/bin/",
    "/usr/local/bin/",
)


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
        ("report",),
        ("default-user",),
    )
    if path[:2] == ("provision", "commands") and path[3:] in _PLAIN_IN_COMMANDS:
        return value
    if path[:3] == ("provision", "power", "condition"):
        return HIDDEN
    is_key = path[:2] == ("provision", "network") and {"keys", "passthrough"} & set(path[4:])
    if is_key and path[-1] != "public":  # Of a tunnel, or among NetworkManager's own settings.
        return HIDDEN
    if any(map(_is_secret, path[:2] + path[3:] if has_chosen_name else path)):
        return HIDDEN
    if not isinstance(value, str):
        return value
    if "PRIVATE KEY-----" in value or value.lstrip()[:5].lower() == "data:":
        return HIDDEN
    if path[:2] == ("provision", "report"):  # The path of a webhook is often its password.
        return re.sub(r"(?s)(://[^/]*+/).+", rf"\1{HIDDEN}", _without_login_and_query(value, False))
    is_proxy = any(str(key)[-5:].lower() == "proxy" for key in path[-1:])
    if "\n" in value.strip() and not is_proxy and path != ("motd",):
        return HIDDEN  # The text of a file, in a format that we do not know.
    pieces = [value] if is_proxy or _SCHEME.match(value) else value.split("\n")
    text = "\n".join(_without_logins(_without_login_and_query(piece, is_proxy)) for piece in pieces)
    return _ASSIGNED_SECRET.sub(rf"\1{HIDDEN}", text)


@cache
def masked_key(key: str) -> str:
    """Hide the secrets in a key.

    Some tables, such as those of registry mirrors, have URLs for keys.
    """
    return _without_login_and_query(key, is_proxy=False) if "://" in key else key


@cache
def _is_secret(key: str | int) -> bool:
    return bool(_SECRET_KEY.search(str(key)))


def _without_login_and_query(text: str, is_proxy: bool) -> str:
    """Hide a URL's login, up to the last @, and its query, from the first ?."""
    login, login_end = _login_start(text, is_proxy), text.rfind("@")
    query = _query_start(text)
    shown, hidden_query = (text[:query], HIDDEN) if 0 < query < len(text) else (text, "")
    if login is None or login > login_end or login >= len(shown):
        return shown + hidden_query
    if login_end >= len(shown):  # A ? in the password, or an @ in the query.
        return text[:login] + HIDDEN
    return text[:login] + HIDDEN + shown[login_end:] + hidden_query


def _login_start(text: str, is_proxy: bool) -> int | None:
    if is_proxy:
        return scheme.end() if (scheme := _SCHEME.match(text)) else 0
    if _LOGIN_WITHOUT_SCHEME.match(text):
        return 0
    return url.end() if (url := _URL_WITH_LOGIN.search(text)) else None


def _query_start(text: str) -> int:
    """Return the place after the ?, or 0 if there is no query."""
    url = 0 if _QUERY_WITHOUT_SCHEME.match(text) else text.find("://")
    return text.find("?", url) + 1 if url >= 0 else 0


def _without_logins(line: str) -> str:
    """Hide NAME:PASSWORD@HOST in any word, and all that follows an option such as curl's -u."""
    option = _LOGIN_OPTION.search(line)
    if not option and (program := _TAKES_PASSWORD.search(line)):
        option = _PASSWORD_OPTION.search(line, program.end())
    if option:
        line = line[: option.end()] + HIDDEN
    return re.sub(r"\S+", _word_without_login, line) if "@" in line else line


def _word_without_login(word: re.Match[str]) -> str:
    login, _, host = word[0].rpartition("@")
    name, _, password = login.partition(":")
    if not password or HIDDEN in password or password[:2] == "//" or host.startswith("sha256:"):
        return word[0]
    return f"{name}:{HIDDEN}@{host}"


def values_on_later_lines(lines: Iterable[str]) -> set[str]:
    """Return the lines that go on with a secret: indented under it, continued, or a heredoc."""
    found: set[str] = set()
    depth, end, continues = None, None, False
    for line in lines:
        text, indent = line.strip(), len(line) - len(line.lstrip())
        if end and text == end:
            end = None
        elif end or continues or (depth is not None and (indent > depth or text[:2] == "- ")):
            found.add(line)
            continues = continues and text.endswith("\\")
        elif text:
            is_secret = bool(_SECRET_WORD.search(line) or _TAKES_PASSWORD.search(line))
            opens = is_secret and re.search(r"([:=\[{(>]|[|>][-+]?)$", text[-2:])
            depth, continues = indent if opens else None, is_secret and text.endswith("\\")
            heredoc = is_secret and re.search(r"<<-? ?['\"]?(\w+)", line)
            end = heredoc[1] if heredoc else None
    return found


def masked_line(line: str) -> str:
    """Hide the secrets in one line of any file.

    A line that only speaks of a secret is hidden whole.
    """
    if key := _PUBLIC_KEY.search(line):
        return masked_line(line[: key.start()]) + key[0]
    if _HARMLESS_LINE.fullmatch(line):
        return line
    if _SECRET_WORD.search(line):
        name = _ASSIGNMENT.match(line)
        return (name[0] if name and _SECRET_WORD.search(name[0]) else "") + HIDDEN
    return masked_message(line)


def masked_message(line: str) -> str:
    """Hide logins, queries and random words in a line that may speak of a secret, as ours do."""
    line = _ASSIGNED_SECRET.sub(rf"\1{HIDDEN}", line)
    is_proxy = "proxy" in line.lower() and "@" in line
    if "://" in line or is_proxy:
        line = _without_login_and_query(line, is_proxy and "://" not in line)
    line = _without_logins(line)
    return _LONG_WORD.sub(lambda word: HIDDEN if _looks_random(word[0]) else word[0], line)


def _looks_random(word: str) -> bool:
    """Tell whether a word looks like a token, in which letters and digits take turns."""
    return len(re.findall(r"[A-Za-z][0-9]|[a-z][A-Z]{2}", word)) >= 3


def why_secret(path: str, text: str) -> str | None:
    """Return what makes a whole file look like a secret, as the end of a sentence."""
    if "PRIVATE KEY-----" in text or "PRIVATE KEY BLOCK-----" in text:
        return "holds a private key"
    if "client-key-data:" in text or "aws_secret_access_key" in text.lower():
        return "holds credentials"
    is_public = "-----BEGIN PGP PUBLIC" in text or path.startswith(_PUBLIC_FOLDERS)
    return "has the name of a secret" if _SECRET_FILE.search(path) and not is_public else None
