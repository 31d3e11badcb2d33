"""Erasing user data from guestinfo, where every process and container of the guest can read it.

The facts provider notes a digest of each value, so that only what has been applied is erased.
"""

from collections.abc import Callable, Iterator

from ebc_core.runtime import log
from ebc_core.settings.tree import Table
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import ovf, vmware_tools

FACT = "to-erase"
ENVIRONMENT = "guestinfo.ovfEnv"
_USER_DATA = [key for spellings in properties.KEYS for key in spellings]
_PROPERTIES = (*_USER_DATA, "user-data", "password")
_Reader = Callable[[str], bytes | None]


def digests(get: _Reader, metadata: Table, earlier: Table) -> Table:
    """Return the digest of each value that is to be erased, by its key."""
    listed = metadata.get("redact", metadata.get("cleanup-guestinfo"))
    if listed in ([], False) or str(listed).lower() == "false":
        return {}
    found = dict(earlier)
    for key in dict.fromkeys([*_USER_DATA, ENVIRONMENT, *_named(listed)]):
        if (value := get(key) or b"").strip() and _erased(key, value) != value.strip():
            found[key] = _digest(value)
    return found


def erase(noted: Table) -> None:
    get = vmware_tools.reader()
    for key, digest in noted.items():
        if (value := get(key)) and _digest(value) == digest:
            vmware_tools.write(key, _erased(key, value))
            if key != ENVIRONMENT:
                vmware_tools.write(f"{key}.encoding", b" ")
            log.info(f"erased {'the secrets in ' * (key == ENVIRONMENT)}{key}")


def _named(listed: object) -> Iterator[str]:
    for name in listed if isinstance(listed, list) else [listed]:
        if isinstance(name, str) and len(name.split()) == 1:
            yield f"guestinfo.{name.strip().removeprefix('guestinfo.')}"
        elif name not in (None, True):
            log.warn("an item of the metadata's `redact` is left out: it is no guestinfo key")


def _erased(key: str, value: bytes) -> bytes:
    return ovf.redacted(value.strip(), _PROPERTIES) if key == ENVIRONMENT else properties.REDACTED


def _digest(value: bytes) -> str:
    import hashlib  # It loads OpenSSL, which a VM without user data does not need.

    return hashlib.sha256(value).hexdigest()
