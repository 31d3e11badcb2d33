"""From a source's bytes to the settings that its provider prints."""

from typing import NamedTuple

from ebc_core.runtime import limits, log
from ebc_core.settings import settings_json
from ebc_core.settings.merge import lost_additions, merge
from ebc_core.settings.tree import Table
from ebc_core.userdata.decode import decode


class Found(NamedTuple):
    """What a source returns when it has data. As text, it is SettingsJson."""

    settings: Table
    desc: str

    def __str__(self) -> str:
        return settings_json.dumps(self.settings, self.desc)


def from_bytes(data: bytes | None, desc: str) -> Found | None:
    if data:
        log.debug(f"read {len(data)} bytes from {desc}")
        if (settings := decode(data, desc)) is not None:
            return Found(settings, desc)
    log.info(f"no user data in {desc}")
    return None


def from_file(name: str) -> Found | None:
    return from_bytes(limits.read_node_file(name), name)


def from_documents(documents: dict[str, bytes], desc: str) -> Found | None:
    """Several documents of one source, merged in order. `desc` names the place if it is empty."""
    found = [each for name, data in documents.items() if (each := from_bytes(data, name))]
    if not found:
        return None if documents else from_bytes(None, desc)
    tables = [each.settings for each in found]
    for number, warning in lost_additions(tables):
        log.warn(f"{found[number].desc}: {warning}")
    return Found(merge(tables), " and ".join(each.desc for each in found))
