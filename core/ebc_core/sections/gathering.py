"""The keys under `provision` that steer the gather itself."""

from ebc_core.schema.base import Closed

PHASE = None
SETS = ("required-providers",)


class Keys(Closed, frozen=True):
    safe_mode: bool = False
    """After a failed first boot, still give a way in. Only the image can set this."""
    follow_instance: bool = False
    """Ask at each boot whether this is a new instance. Only the image can set this."""
    skip_application_data: bool = False
    """Pass over user data that is meant for an application. Only a drop-in can set this."""
    expect_source: bool = False
    """A first boot that finds no platform and no user data is degraded, and the next asks again."""
    cloud_init_interface: bool = False
    """Keep the files that cloud-init would have. Set in a drop-in, it also has /etc/cloud read."""
    required_providers: list[str] = []
    """Providers that must give data, such as 40-ec2-imds. Without it, the gather fails."""
