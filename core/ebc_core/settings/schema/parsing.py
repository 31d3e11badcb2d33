"""From a table to typed settings, loading no more of the schema than the table needs."""

import msgspec

from ebc_core.settings.schema import provision
from ebc_core.settings.schema.settings import Settings
from ebc_core.settings.tree import Table


def parse(settings: Table) -> Settings:
    """Valid settings, or an InvalidSetting. The larger schema is loaded only if this one fails."""
    try:
        parsed = None if "cluster" in settings else msgspec.convert(settings, Settings)
    except msgspec.ValidationError:
        parsed = None
    if parsed is None:
        from ebc_core.settings.schema import full

        return full.parse(settings)
    provision.check(parsed.provision)
    return parsed
