"""Amazon EC2: facts, user data, and the region from the identity document."""

from ebc_core.net import cloud_services
from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings import tree
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats import json_reader
from ebc_providers.framework import cloud
from ebc_providers.framework.results import Found

_LOCAL_DOCUMENT = "/etc/early-boot-config/identity-document"
_META_DATA = "/2021-07-15/meta-data"
_IDENTITY = "/2021-07-15/dynamic/instance-identity/document"
# One request for the identity document saves one for each of these items.
_IN_IDENTITY = {
    "instance-id": "instanceId",
    "instance-type": "instanceType",
    "local-ipv4": "privateIp",
    "placement/availability-zone": "availabilityZone",
    "placement/region": "region",
}


def _document(session: Session) -> Table:
    def item(name: str) -> str:
        return cloud.item(session, f"{_META_DATA}/{name}")

    identity = cloud.json_at(session, _IDENTITY)
    document = {name: identity.get(key) or item(name) for name, key in _IN_IDENTITY.items()}
    placement = {
        name: document.pop(f"placement/{name}") for name in ("availability-zone", "region")
    }
    tags = {name: item(f"tags/instance/{name}") for name in item("tags/instance").splitlines()}
    return document | {
        "placement": placement,
        # A VPC with several domain names puts them all here, with spaces between.
        "local-hostname": (item("local-hostname") or item("hostname")).partition(" ")[0],
        "public-ipv4": item("public-ipv4"),
        "ipv6": item("ipv6"),
        "public-keys": cloud.numbered_keys(session, f"{_META_DATA}/public-keys"),
        "tags": {"instance": tags},
    }


def _document_for_templates(session: Session) -> Table:
    """With items that are no facts of ours, and so are not worth a request at every boot."""
    names = ("ami-id", "ami-launch-index", "instance-life-cycle", "mac", "public-hostname")
    return _document(session) | cloud.items(session, _META_DATA, *names)


_CLOUD = cloud.Cloud(
    "aws",
    "EC2",
    cloud_services.IMDS,
    "/2021-07-15/user-data",
    _document,
    {
        "instance_id": "instance-id",
        "hostname": "local-hostname",
        "region": "placement.region",
        "zone": "placement.availability-zone",
        "instance_type": "instance-type",
        "private_ipv4": "local-ipv4",
        "public_ipv4": "public-ipv4",
        "ipv6": "ipv6",
        "tags": "tags.instance",
        "ssh_keys": "public-keys",
    },
)


def facts() -> Found | None:
    """Set settings.platform from EC2's instance metadata service (IMDSv2).

    AWS_EC2_METADATA_SERVICE_ENDPOINT names another endpoint, and skips the test for EC2.
    """
    return _CLOUD._replace(service=service).facts() if (service := _service()) else None


def user_data() -> Found | None:
    """Read user data from EC2's instance metadata service (IMDSv2).

    AWS_EC2_METADATA_SERVICE_ENDPOINT names another endpoint, and skips the test for EC2.
    """
    if not (service := _service()):
        return None
    return _CLOUD._replace(service=service, document=_document_for_templates).user_data()


def identity_document() -> Found | None:
    """Set aws.region from EC2's instance identity document.

    /etc/early-boot-config/identity-document is used if it exists, and otherwise IMDSv2.
    AWS_EC2_METADATA_SERVICE_ENDPOINT names another endpoint, and skips the test for EC2.
    """
    desc = _LOCAL_DOCUMENT
    data = limits.read_node_file(desc)
    if data is None:
        if not (service := _service()) or not (session := service.session()):
            return None
        desc = "EC2 identity document"
        data = session.get(_IDENTITY)
    if data is None:
        raise Failure(f"IMDS has no identity document; put the region in {_LOCAL_DOCUMENT}")
    try:
        region = tree.lookup(json_reader.loads(data), "region")
    except Failure as failure:
        raise Failure(f"{desc}: {failure}") from None
    if not isinstance(region, str) or not region.strip():
        raise Failure(f'{desc} gives no region; it must be JSON like {{"region": "eu-west-1"}}')
    return Found({"aws": {"region": region.strip()}}, desc)


def _service() -> Service | None:
    if isinstance(service := cloud_services.ec2(), str):
        log.info(f"no data: {service}")
        return None
    return service
