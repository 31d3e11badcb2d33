"""Reading the whole of a metadata tree like EC2's, in the shape that cloud-init gives it."""

import json
from contextlib import suppress
from urllib.parse import quote

from ebc_core.net.metadata import Session
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.retry import Transient
from ebc_core.settings.tree import Table

_MOST_ITEMS, _DEEPEST = 5000, 12
_LIMITS = f"{_MOST_ITEMS} items and {_DEEPEST} levels"
_CREDENTIALS = "security-credentials"


def tree(session: Session, top: str) -> Table:
    """Return every item below a folder, except for credentials.

    A listing names a folder with a final slash, and an SSH key as NUMBER=NAME.
    """
    whole: Table = {}
    pending, count = [(f"{top}/", whole, 0)], 0
    while pending:
        folder, table, depth = pending.pop()
        names = [line.strip() for line in _text(session, folder).splitlines()]
        if (count := count + len(names)) > _MOST_ITEMS or depth > _DEEPEST:
            raise Failure(f"{top} on {session.name} is over the limit of {_LIMITS}")
        for name in (each for each in names if each.strip("/") not in ("", _CREDENTIALS)):
            number, is_key, key_name = name.partition("=")
            if name.endswith("/"):
                inner: Table = {}
                table[name.rstrip("/")] = inner
                pending.append((folder + name, inner, depth + 1))
            elif is_key and number.isdigit():
                table[key_name] = _value(_text(session, f"{folder}{number}/openssh-key"))
            else:
                table.setdefault(name, _value(_text(session, folder + name)))
    return whole


def _text(session: Session, path: str) -> str:
    try:
        return (session.get(quote(path, safe="/:@=,+")) or b"").decode(errors="replace")
    except Transient:
        raise
    except Failure as refusal:  # It must not cost the other items.
        log.info(str(refusal))
        return ""


def _value(text: str) -> object:
    """Return a JSON object as a table, and several lines as a list."""
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text.splitlines() if "\n" in text else text
