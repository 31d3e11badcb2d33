"""The OVF environment: the XML in which VMware hands a VM its vApp properties."""

import re
from collections.abc import Iterable

from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import xml_reader

# Each Entity element holds a sibling VM's properties, so only this path is ours.
_OWN_PROPERTY = "PropertySection/Property"


def documents(xml: bytes, source: str) -> dict[str, bytes]:
    """The user data in an environment, by name, lowest priority first."""
    values = _properties(xml, source) if xml.strip() else {}

    def get(key: str) -> bytes | None:
        given = values.get(key, set()) - {""}
        if len(given) > 1:
            raise Failure(f"{source} gives the property {key} twice; keep one")
        value = next(iter(given), "")
        if value.lstrip().startswith("#") and "settings" in value and "\n" not in value:
            raise Failure(f"{source}: XML turned {key} into one comment line; give it as base64")
        return value.encode()

    for key in values.keys() - {"user-data", properties.USER_DATA_KEY}:
        folded = re.sub(r"[\s_-]", "", key.lower()).removeprefix("guestinfo.")
        if folded == "userdata" and any(values[key]):
            log.warn(f"{source}: the property {key} is not read; name it user-data")
    found = properties.documents(get, f" in {source}")
    if value := get("user-data"):
        name = f"user-data in {source}"
        is_redacted = value == properties.REDACTED
        found[name] = b"" if is_redacted else properties.unwrap(value, b"base64", name)
    return found


def single_values(xml: bytes, source: str, keys: Iterable[str]) -> dict[str, str]:
    """Those of these properties that are set. One that has two values is left out."""
    values = _properties(xml, source) if xml.strip() else {}
    found = {}
    for key in keys:
        given = values.get(key, set()) - {""}
        if len(given) > 1:
            log.warn(f"{source} gives the property {key} twice, so it is left out; keep one")
        elif given:
            found[key] = given.pop()
    return found


def redacted(xml: bytes, keys: Iterable[str]) -> bytes:
    """Return the environment without the values of these properties, a sibling VM's included."""
    names = b"|".join(re.escape(key.encode()) for key in keys)

    def without_value(tag: re.Match[bytes]) -> bytes:
        if not re.search(rb"""[\s:]key\s*=\s*["'](?:%s)["']""" % names, tag[0]):
            return tag[0]
        value = rb"""(?<=[\s:])value\s*=\s*(?:"[^"]+"|'[^']+')"""
        return re.sub(value, b'value="%s"' % properties.REDACTED, tag[0])

    return re.sub(rb"<(?:\w+:)?Property\s[^<]*", without_value, xml)  # No value holds a bare <.


def _properties(xml: bytes, source: str) -> dict[str, set[str]]:
    document = xml_reader.read(xml, source, _OWN_PROPERTY)
    if document.root != "Environment":
        raise Failure(f"{source} is not an OVF environment: its root is not Environment")
    values: dict[str, set[str]] = {}
    for fields, _ in document.elements.get(_OWN_PROPERTY, []):
        values.setdefault(fields.get("key", ""), set()).add(fields.get("value", ""))
    return values
