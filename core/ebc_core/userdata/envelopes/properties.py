"""User data in text properties: the guestinfo keys, and values with a named encoding."""

from collections.abc import Callable

from ebc_core.runtime import log
from ebc_core.runtime.encoding import from_base64
from ebc_core.runtime.errors import Failure

IGNITION_KEY, USER_DATA_KEY = "guestinfo.ignition.config.data", "guestinfo.userdata"
# Each row is a layer, lowest priority first. Within a row the first key that is set counts.
KEYS = ((IGNITION_KEY, "guestinfo.coreos.config.data"), (USER_DATA_KEY,))
REDACTED = b"---"  # cloud-init writes this, since a guest cannot delete a key.
_RAW = ("", "raw", "gzip", "gz")
_BASE64 = ("base64", "b64", "gzip+base64", "gzip+b64", "gz+base64", "gz+b64", "gzipbase64")


def documents(get: Callable[[str], bytes | None], where: str) -> dict[str, bytes]:
    """The user data under each guestinfo key that is set, by name, lowest priority first."""
    found = {}
    for spellings in KEYS:
        given = [(key, value) for key in spellings if (value := get(key) or b"").strip()]
        for key, value in given[:1]:
            name, redacted = key + where, value.strip() == REDACTED
            found[name] = b"" if redacted else unwrap(value, get(f"{key}.encoding"), name)
        for key, value in given[1:]:
            if value != given[0][1]:
                log.warn(f"{key}{where} is ignored, since {given[0][0]} is set")
    return found


def unwrap(value: bytes, encoding: bytes | None, name: str) -> bytes:
    """Undo base64. The decoder finds gzip by itself, whatever the encoding says."""
    label = (encoding or b"").decode(errors="replace").strip().lower()
    if label in _RAW:
        return value
    if label not in _BASE64:
        raise Failure(f"{name} has an unknown encoding; use base64, gzip+base64 or none")
    try:
        return from_base64(value)
    except ValueError:
        raise Failure(f"{name} must be base64, but is not; encode it with `base64 -w0`") from None
