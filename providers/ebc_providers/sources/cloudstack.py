"""Apache CloudStack's service, which is on the network's virtual router."""

from contextlib import suppress

from ebc_core.net.http import addresses
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.retry import Transient, Unreachable
from ebc_providers.framework import cloud, dhcp
from ebc_providers.framework.endpoint import Endpoint
from ebc_providers.framework.metadata import Service

_FOLDER = "/latest/meta-data"
_ITEMS = {
    "instance_id": "instance-id",
    "hostname": "local-hostname",
    "region": "availability-zone",
    "zone": "availability-zone",
    "instance_type": "service-offering",
    "private_ipv4": "local-ipv4",
    "public_ipv4": "public-ipv4",
    "ssh_keys": "public-keys",
}


def _router() -> str:
    """The host `data-server`, or else the DHCP server, or else the gateway."""
    for address in filter(None, (find() for find in (_data_server, dhcp.server, dhcp.gateway))):
        # Another router's 404 must not pass for "no user data".
        with suppress(Transient):
            if (
                Endpoint(address, Deadline(1)).request("GET", f"{_FOLDER}/instance-id", {})[0]
                == 200
            ):
                return address
    raise Unreachable("it is not at data-server, the DHCP server or the gateway")


def _data_server() -> str | None:
    try:
        host = str(addresses("data-server", 80, Deadline(1).remaining)[0][1][0])
    except OSError:
        return None
    return f"[{host}]" if ":" in host else host


_CLOUD = cloud.Cloud(
    "cloudstack",
    "CloudStack",
    Service("CloudStack's metadata service", [_router]),
    "/latest/user-data",
    lambda session: cloud.items(session, _FOLDER, *_ITEMS.values()),
    _ITEMS,
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
