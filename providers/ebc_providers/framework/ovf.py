"""The OVF environment: the XML in which VMware hands a VM its vApp properties."""

import re
from xml.parsers import expat

from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.userdata.envelopes import properties

# Each Entity element holds a sibling VM's properties, so only this path is ours.
_OWN_PROPERTY = ["Environment", "PropertySection", "Property"]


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
        found[name] = properties.unwrap(value, b"base64", name)
    return found


def _properties(xml: bytes, source: str) -> dict[str, set[str]]:
    values: dict[str, set[str]] = {}
    path: list[str] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        path.append(_local(name))
        if path[0] != "Environment":
            raise Failure(f"{source} is not an OVF environment: its root is not Environment")
        if len(path) > limits.NESTING:
            raise Failure(f"{source}: {limits.TOO_DEEP}")
        if path == _OWN_PROPERTY:
            fields = {_local(key): value for key, value in attributes.items()}
            values.setdefault(fields.get("key", ""), set()).add(fields.get("value", ""))

    def refuse_dtd(*_: object) -> None:
        raise Failure(f"{source} has a DTD, which an OVF environment never needs; remove it")

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: path.pop()
    parser.StartDoctypeDeclHandler = refuse_dtd
    try:
        parser.Parse(xml.lstrip(), True)
    except expat.ExpatError as error:
        raise Failure(f"{source} is not valid XML: {error}") from None
    except (ValueError, LookupError):
        raise Failure(f"{source} declares an encoding that cannot be read; use UTF-8") from None
    return values


def _local(name: str) -> str:
    """Prefixes and namespaces vary from one producer to the next."""
    return name.rpartition(":")[2]
