"""The metadata services of EC2 and GCE. They give user data, and the credentials for buckets."""

import os

from ebc_core.net.metadata import LINK_LOCAL, Service, Token
from ebc_core.runtime import conditions, node
from ebc_core.runtime.errors import BadUsage

_ENDPOINT = "AWS_EC2_METADATA_SERVICE_ENDPOINT"
_ADDRESSES = {"ipv4": LINK_LOCAL, "ipv6": "[fd00:ec2::254]"}
_FORBIDDEN = "the request is not allowed, or IMDS is turned off in the instance's metadata options"
_NO_TOKENS = "the endpoint does not offer IMDSv2, and IMDSv1 is never used"
_TOKEN = Token(
    "/latest/api/token",
    {"X-aws-ec2-metadata-token-ttl-seconds": "60"},
    sent_as="X-aws-ec2-metadata-token",
    causes={400: "the request is invalid", 403: _FORBIDDEN, 404: _NO_TOKENS, 405: _NO_TOKENS},
    silence=" (from a container, the instance's metadata hop limit must be 2 or more)",
)
IMDS = Service("IMDS", token=_TOKEN, none=[404], causes={403: _FORBIDDEN}, variable=_ENDPOINT)
GCE = Service(
    "the GCE metadata server",
    # Not metadata.google.internal: this early in a boot, a name may take minutes to resolve.
    [LINK_LOCAL, "[fd20:ce::254]"],
    headers={"Metadata-Flavor": "Google"},
    none=[404],
    causes={403: "it is turned off for this instance, or the request went through a proxy"},
    variable="GCE_METADATA_HOST",
)


def ec2() -> Service | str:
    """Return IMDS at the addresses that the variables choose, or why it is not to be asked."""
    if os.environ.get(_ENDPOINT):
        return IMDS
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        return "AWS_EC2_METADATA_DISABLED is true"
    mode = os.environ.get(f"{_ENDPOINT}_MODE", "").lower()
    if mode and mode not in _ADDRESSES:
        raise BadUsage(f"{_ENDPOINT}_MODE must be IPv4 or IPv6")
    if not (_is_ec2() or conditions.is_named_platform("aws")):
        variable = conditions.PLATFORM_VARIABLE
        return f"DMI does not show aws; set {variable}=aws to look anyway"
    return IMDS._replace(addresses=[_ADDRESSES[mode]] if mode else [*_ADDRESSES.values()])


def _is_ec2() -> bool:
    """Tell whether this is EC2. The launchers' conditions cannot tell its Xen from others'."""
    vendors = {node.dmi("sys_vendor"), node.dmi("bios_vendor")} - {""}
    if "Amazon EC2" in vendors:
        return True
    if not vendors:  # Paravirtual Xen has no DMI.
        return node.sysfs("hypervisor/uuid").lower().startswith("ec2")
    # One random UUID in 2,000 starts like this in one byte order, so it counts on Xen only.
    uuid = node.dmi("product_uuid").lower()
    by_uuid = "ec2" in (uuid[:3], uuid[6:8] + uuid[4:5])
    return "Xen" in vendors and (by_uuid or "amazon" in node.dmi("bios_version").lower())
