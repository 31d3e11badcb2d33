"""The keys that steer the reading of user data itself."""

from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields


def vendor_data(config: Fields, out: Translation) -> None:
    fields = config["vendor_data"].fields("enabled", "prefix")
    fields["prefix"].ignore("a vendor's scripts run as they are")
    if not fields["enabled"].flag(default=True):
        out.context.origin.wants_vendor_data = False


def our_own(config: Fields, out: Translation) -> None:
    keys = config["early_boot_config"].fields("skip_keys")["skip_keys"]
    out.put(keys, "cloud-config", "skip-keys", to=keys.names())


KEYS = {
    vendor_data: "vendor_data",
    our_own: "early_boot_config",
}
