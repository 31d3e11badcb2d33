"""What cloud-init does and we do not.

Any layer may choose to go on without such a key. So the decoder only records it, and validation
refuses it once the layers are merged.
"""

from ebc_core.runtime import log
from ebc_core.settings.tree import Table
from ebc_core.userdata.origin import Origin


def as_settings(key: str, place: str, origin: Origin) -> Table:
    if origin.is_vendor_data:
        log.warn(f"{place}: skipping {key}, which is not supported")
        return {}
    return {"provision": {"cloud-config": {"unsupported": {key: place}}}}
