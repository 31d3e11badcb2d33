"""The key `disable_ec2_metadata`."""

from ebc_core.userdata.formats.cloud_config.modules import Module
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields


def disable_ec2_metadata(config: Fields, out: Translation) -> None:
    """Block the service late in each boot. No route outlasts it, so the next boot can still ask."""
    if (value := config["disable_ec2_metadata"]).flag():
        Module("metadata-block", value, out).script(
            "ip route replace prohibit 169.254.169.254",
            "ip -6 route replace prohibit fd00:ec2::254 || :  # It fails where IPv6 is off.",
            every_boot=True,
        )


KEYS = {disable_ec2_metadata: "disable_ec2_metadata"}
