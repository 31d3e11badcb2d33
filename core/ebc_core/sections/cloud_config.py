"""`provision.cloud-config`: what to do about the keys of a cloud-config that we cannot act on."""

from ebc_core.runtime import log
from ebc_core.schema.base import Closed
from ebc_core.schema.provision import Provision
from ebc_core.settings.tree import InvalidSetting, quote

PHASE = None


class CloudConfig(Closed, frozen=True):
    skip_keys: list[str] = []
    """Keys to go on without, such as zypper. "*" is all of them."""
    unsupported: dict[str, str] = {}
    """The unsupported keys that were found. Do not set this yourself."""


class Keys(Closed, frozen=True):
    cloud_config: CloudConfig = CloudConfig()
    """What to do about the keys of a cloud-config that are not supported."""


def check_new(provision: Provision) -> None:
    """Refuse the keys of a cloud-config that we cannot act on, unless a layer says to skip them."""
    skipped, refused = provision.cloud_config.skip_keys, {}
    for key, place in provision.cloud_config.unsupported.items():
        if key in skipped or "*" in skipped:
            log.info(f"{place}: skipping {key}, as skip-keys says")
        else:
            refused[key] = f"{place}: {key} is not supported"
    if refused:
        names = ", ".join(map(quote, [*skipped, *refused]))
        raise InvalidSetting(
            f"{'; '.join(refused.values())}; to go on regardless, set "
            f"settings.provision.cloud-config.skip-keys = [{names}] in any layer, which a "
            f"cloud-config spells early_boot_config: {{skip_keys: [{names}]}}",
            ("settings", "provision", "cloud-config", "unsupported"),
        )
