"""From a platform's raw values to a valid `settings.platform` table.

Nobody can edit what a platform says, and every fact is optional. So a malformed fact is left out
with a warning, and costs the machine nothing else.
"""

import re
import socket
from collections.abc import Iterator
from typing import Any

from ebc_core.logins.keys import START
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table, quote
from ebc_core.userdata.formats import json_reader

# The schema has the same two rules, but loading it would cost more than all the rest.
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOSTNAME = rf"(?=.{{1,253}}$){_LABEL}(?:\.{_LABEL})*"
_USER_NAME = r"(?![0-9]+$)[A-Za-z0-9_][A-Za-z0-9_.@-]{0,31}"
# A type and its data. Options, as in authorized_keys, may come first, and a comment may follow.
_KEY = rf"(?:^|[ \t]){START}[A-Za-z0-9+/]*={{0,2}}(?![^ \t])"
_NOT_TEXT = "[\0-\x08\n-\x1f\x7f\ud800-\udfff]"
_FAMILIES = {
    "private-ipv4": socket.AF_INET,
    "public-ipv4": socket.AF_INET,
    "ipv6": socket.AF_INET6,
}


def table(
    name: str,
    *,
    instance_id: object = None,
    hostname: object = None,
    region: object = None,
    zone: object = None,
    instance_type: object = None,
    private_ipv4: object = None,
    public_ipv4: object = None,
    ipv6: object = None,
    tags: object = None,
    ssh_keys: object = None,
    users: object = None,
    disks: object = None,
) -> Table:
    """The content of `settings.platform`, for the variant `name`.

    A single value may be text, bytes or an integer; None or blank means that it is absent. `tags`
    is a map, or a list of names, whose values are then empty. `ssh_keys` is text with a key on each
    line, or any nest of lists and maps of such text. `users` maps each name to the same.
    """
    single = {
        "instance-id": instance_id,
        "hostname": hostname,
        "region": region,
        "zone": zone,
        "instance-type": instance_type,
        "private-ipv4": private_ipv4,
        "public-ipv4": public_ipv4,
        "ipv6": ipv6,
    }
    found = {
        "name": name,
        **{key: _single(key, value) for key, value in single.items()},
        "tags": _tags(tags),
        "ssh-keys": _keys(ssh_keys, "the default user"),
        "users": _users(users),
        "disks": disks,
    }
    return {key: value for key, value in found.items() if value}


def with_common_names(document: Table, platform: Table) -> Table:
    """A platform's document, with the names that templates for cloud-init expect everywhere."""
    names = {
        "instance-id": "instance-id",
        "local-hostname": "hostname",
        "hostname": "hostname",
        "availability-zone": "zone",
    }
    return {name: platform[fact] for name, fact in names.items() if fact in platform} | document


def json_value(data: bytes, desc: str) -> Any:
    """A document that cannot be read is a broken source, and so a failure.

    Many hold the user data too, and bytes in that which are not text must not cost the facts.
    """
    try:
        return json_reader.loads(data.decode("utf-8-sig", "replace"))
    except Failure as failure:
        raise Failure(f"{desc}: {failure}") from None


def json_object(data: bytes, desc: str) -> Table:
    if not isinstance(document := json_value(data, desc), dict):
        raise Failure(f"{desc} is not a JSON object")
    return document


def yaml_object(data: bytes | None, desc: str, example: str = "instance-id: NAME") -> Table:
    """YAML or JSON. YAML's numbers stay as they were written, since an id such as 0123 is text."""
    try:
        content = (data or b"").decode("utf-8-sig")
    except UnicodeError:
        raise Failure(f"{desc} is not UTF-8; save the file as UTF-8") from None
    try:
        # YAML refuses some JSON, such as tabs and the two escapes that make up an emoji.
        document = json_reader.loads(content) if content.strip() else None
    except Failure:
        document = _yaml(content, desc)
    if not isinstance(document, dict | None):
        raise Failure(f"{desc} must have lines like `{example}`, with a space after the :")
    return dict(document or {})


def _yaml(content: str, desc: str) -> object:
    from ebc_core.userdata.formats import yaml_reader  # It loads PyYAML, which is slow.

    try:
        return yaml_reader.loads(
            content, all_text=True, warn=lambda warning: log.warn(f"{desc}: {warning}")
        )
    except Failure as failure:
        raise Failure(f"{desc}: {failure}") from None


def first(document: object, path: str, key: str, value: str) -> Any:
    """The first item of the list at `path` that has this value for a key, or None."""
    return next(
        (each for each in pick(document, f"{path}.*") or () if pick(each, key) == value), None
    )


def is_user_name(name: object) -> bool:
    return bool(re.fullmatch(_USER_NAME, text(name) or ""))


def pick(document: object, path: str) -> Any:
    """The value at a path such as `nics.0.address`, or None. A `*` gives a list of every item's."""
    step, _, rest = path.partition(".")
    if step == "*" and isinstance(document, list):
        return [pick(item, rest) for item in document] if rest else document
    if isinstance(document, dict):
        value = document.get(step)
    elif isinstance(document, list) and step.isdigit() and int(step) < len(document):
        value = document[int(step)]
    else:
        return None
    return pick(value, rest) if rest else value


def text(value: object) -> str | None:
    """A single value as text, "" if it is absent, or None if it is of another type."""
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape").strip()
    if isinstance(value, str) or type(value) is int:
        return str(value).strip()
    return "" if value is None else None


def _line(value: object) -> str | None:
    found = text(value)
    return None if found and not found.isprintable() and re.search(_NOT_TEXT, found) else found


def _leave_out(what: str, reason: str) -> None:
    log.warn(f"the platform's {what} is left out: {reason}")


def _single(key: str, value: object) -> str | None:
    found = _line(value)
    if found is None:
        _leave_out(key, "it is not one line of text")
    elif found and key == "hostname":
        if re.fullmatch(_HOSTNAME, mended := found.removesuffix(".").replace("_", "-")):
            return mended
        _leave_out(key, "a host name has only letters, digits, hyphens and dots")
    elif found and key in _FAMILIES:
        try:
            socket.inet_pton(_FAMILIES[key], address := found.partition("/")[0])
        except OSError:
            _leave_out(key, "it is not an address of that family")
        else:
            return address
    else:
        return found
    return None


def _tags(tags: object) -> dict[str, str]:
    if isinstance(tags, dict):
        pairs = list(tags.items())
    elif isinstance(tags, list):
        pairs = [(name, "") for name in tags]
    else:
        if tags:
            _leave_out("list of tags", "it is neither a list nor a map")
        return {}
    found = {}
    for number, (raw_name, raw_value) in enumerate(pairs, 1):
        name, value = _line(raw_name), _line(raw_value)
        if name and value is not None:
            found[name] = value
        else:
            _leave_out(f"tag {number}", "its name or its value is not one line of text")
    return found


def _users(users: object) -> dict[str, list[str]]:
    if not isinstance(users, dict):
        if users:
            _leave_out("list of users", "it is not a map of names to keys")
        return {}
    found = {}
    for raw_name, keys in users.items():
        name = text(raw_name) or ""
        if is_user_name(name):
            found[name] = _keys(keys, name)
        else:
            rule = "a user name has up to 32 letters, digits, dots, _ and -, and is not a number"
            _leave_out(f"user {quote(name[:40])}", rule)
    return found


def _keys(keys: object, owner: str) -> list[str]:
    found = []
    for number, line in enumerate(_key_lines(keys), 1):
        if _is_key(line):
            found.append(line)
        else:
            _leave_out(f"SSH key {number} for {owner}", "it is not a public key in OpenSSH's form")
    return list(dict.fromkeys(found))


def _key_lines(keys: object) -> Iterator[str]:
    pending = [keys]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += reversed(item.values() if isinstance(item, dict) else item)
        elif (lines := text(item)) is None:
            yield ""
        else:
            stripped = map(str.strip, re.split(r"[\r\n]+", lines.removeprefix("\ufeff")))
            yield from (line for line in stripped if line and not line.startswith("#"))


def _is_key(line: str) -> bool:
    """Tell whether a line has the shape of a key. sshd passes over one whose data is wrong."""
    return bool(_line(line) and re.search(_KEY, line))
