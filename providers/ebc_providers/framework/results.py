"""From a source's bytes to the settings that its provider prints."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings import settings_json
from ebc_core.settings.merge import lost_additions, merge
from ebc_core.settings.tree import Table
from ebc_core.userdata.decode import decode
from ebc_core.userdata.origin import Facts as Facts
from ebc_core.userdata.origin import Origin


class Found(NamedTuple):
    """What a source returns when it has data. As text, it is SettingsJson."""

    settings: Table
    desc: str
    parts: Mapping[str, Table] = {}  # As in a layer.

    def __str__(self) -> str:
        return settings_json.dumps(self.settings, self.desc, self.parts)


def from_bytes(data: bytes | None, desc: str, origin: Origin | None = None) -> Found | None:
    if data:
        log.debug(f"read {len(data)} bytes from {desc}")
        origin = origin or Origin(at_boot=True)
        earlier = len(origin.parts)
        if (settings := decode(data, desc, origin=origin)) is not None:
            return Found(settings, desc, origin.parts_since(earlier, desc))
    log.info(f"no user data in {desc}")
    return None


def from_file(name: str) -> Found | None:
    return from_bytes(limits.read_node_file(name), name)


def from_documents(documents: dict[str, bytes], desc: str) -> Found | None:
    """Several documents of one source, merged in order. `desc` names the place if it is empty."""
    origin = Origin(at_boot=True)
    found = [each for name, data in documents.items() if (each := from_bytes(data, name, origin))]
    return _merged(found) if documents else from_bytes(None, desc)


def from_platform(
    user_data: Mapping[str, bytes | None],
    facts: Callable[[], Facts],
    vendor_data: Mapping[str, bytes | None] | None = None,
) -> Found | None:
    """A platform's user data, over its vendor data. Each maps a document's name to its bytes.

    `facts` may ask the platform, so it is called only for a document that needs them. Nobody can
    edit vendor data, so what is unusable in it is skipped with a warning.
    """
    user = Origin(facts, at_boot=True)
    vendor = Origin(facts, at_boot=True, is_vendor_data=True)
    found = [each for name, data in user_data.items() if (each := from_bytes(data, name, user))]
    if not user.wants_vendor_data:
        log.info("vendor data is left out, as the user data asks")
        return _merged(found)
    vendor.expires_passwords = user.expires_passwords
    for name, data in reversed(list((vendor_data or {}).items())):
        try:
            settings = decode(data, name, origin=vendor) if data else None
        except Failure as failure:
            log.warn(f"skipping vendor data: {failure}")
            continue
        if settings:
            from ebc_providers.framework import vendor_settings  # It loads the schema: slow.

            above = merge(each.settings for each in found)
            if settings := vendor_settings.usable(settings, above, name):
                found.insert(0, Found(settings, name))
    return _merged(found)


def _merged(found: list[Found]) -> Found | None:
    if not found:
        return None
    tables = [each.settings for each in found]
    for number, warning in lost_additions(tables):
        log.warn(f"{found[number].desc}: {warning}")
    parts = {n: part for f in found for n, part in (f.parts or {f.desc: f.settings}).items()}
    desc = " and ".join(each.desc for each in found)
    return Found(merge(tables), desc, {} if set(parts) == {desc} else parts)
