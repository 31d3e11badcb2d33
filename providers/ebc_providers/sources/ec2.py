"""Amazon EC2: facts, user data, and the region from the identity document."""

import functools
from typing import NamedTuple

from ebc_core.net import cloud_services
from ebc_core.net.metadata import Service, Session
from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.settings import plain_facts, tree
from ebc_core.settings.tree import Table
from ebc_core.userdata.formats import json_reader
from ebc_providers.framework import cloud, disk_names, earlier, further_links, platform_network
from ebc_providers.framework.results import Found

_LOCAL_DOCUMENT = "/etc/early-boot-config/identity-document"
_VERSION = "/2021-07-15"
_MAPPING = "block-device-mapping"
_IDENTITY = f"{_VERSION}/dynamic/instance-identity/document"
# One request for the identity document saves one for each of these items.
_IN_IDENTITY = {
    "instance-id": "instanceId",
    "instance-type": "instanceType",
    "local-ipv4": "privateIp",
    "placement/availability-zone": "availabilityZone",
    "placement/region": "region",
}


class Tree(NamedTuple):
    """One version of the service's items."""

    session: Session
    version: str = _VERSION
    has_identity: bool = True

    def item(self, name: str) -> str:
        return cloud.item(self.session, f"{self.version}/meta-data/{name}")

    def document(self) -> Table:
        item = self.item
        identity = cloud.json_at(self.session, _IDENTITY) if self.has_identity else {}
        document = {name: identity.get(key) or item(name) for name, key in _IN_IDENTITY.items()}
        placement = {
            name: document.pop(f"placement/{name}") for name in ("availability-zone", "region")
        }
        tags = {name: item(f"tags/instance/{name}") for name in item("tags/instance").splitlines()}
        keys = f"{self.version}/meta-data/public-keys" + ("" if self.has_identity else "/")
        return document | {
            "placement": placement,
            # A VPC with several domain names puts them all here, with spaces between.
            "local-hostname": (item("local-hostname") or item("hostname")).partition(" ")[0],
            "public-ipv4": item("public-ipv4"),
            "ipv6": item("ipv6"),
            "public-keys": cloud.numbered_keys(self.session, keys),
            "tags": {"instance": tags},
        }

    def whole_document(self) -> Table:
        """Return it with the items that only user data asks for, which most boots can spare."""
        names = ("ami-id", "ami-launch-index", "instance-life-cycle", "mac", "public-hostname")
        further = cloud.items(self.session, f"{self.version}/meta-data", *names)
        return self.document() | further | {_MAPPING: disk_names.read_mapping(self.item)}


def facts_of(row: cloud.Cloud, items: Tree) -> Found:
    """Return the facts and, unless the machine has one link with one address, its network."""
    document = items.document()
    if disk_names.has_further_disk():
        document[_MAPPING] = disk_names.read_mapping(items.item)
    found = row.found(row.describe(document, items.session))
    item = functools.cache(lambda path: items.item(f"network/interfaces/macs/{path}"))

    def network() -> Table | None:
        macs = [each.strip("/") for each in item("").split()]
        lists = ["local-ipv4s", *["ipv6s"] * bool(document["ipv6"])]
        has_more = macs[1:] or any(item(f"{mac}/{x}").split()[1:] for mac in macs for x in lists)
        if not (has_more or (macs and earlier.had_network(row.variant))):
            return None
        from ebc_providers.framework import agents  # Few instances get this far.
        from ebc_providers.networks.ec2 import as_version2

        if (agent := agents.ec2_links()) and not earlier.had_network(row.variant):
            log.info(f"the further links and addresses are left to {agent}")
            return None
        return as_version2(macs, item)

    found = further_links.unless_for_pods(platform_network.added(found, found.desc, network))
    return further_links.unless_turned_off(found, "Ec2", "apply_full_imds_network_config")


def _ds(session: Session, _: Table) -> Table:
    identity = cloud.whole_tree(session, f"{_VERSION}/dynamic/instance-identity")
    return {
        "_metadata_api_version": _VERSION.strip("/"),
        "meta-data": cloud.whole_tree(session, f"{_VERSION}/meta-data"),
        "dynamic": {
            "instance-identity": identity or {"document": cloud.json_at(session, _IDENTITY)}
        },
    }


CLOUD = cloud.Cloud(
    "aws",
    "EC2",
    cloud_services.IMDS,
    f"{_VERSION}/user-data",
    lambda session: Tree(session).whole_document(),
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
        "disks": lambda it: _MAPPING in it and disk_names.resolved(it[_MAPPING]),
    },
    ds=_ds,
)


def facts() -> Found | None:
    """Set settings.platform from EC2's instance metadata service (IMDSv2).

    Further links and addresses become settings.provision.network.
    AWS_EC2_METADATA_SERVICE_ENDPOINT names another endpoint, and skips the test for EC2.
    """
    session = service.session() if (service := _service()) else None
    return facts_of(CLOUD, Tree(session)) if session else None


def user_data() -> Found | None:
    """Read user data from EC2's instance metadata service (IMDSv2).

    AWS_EC2_METADATA_SERVICE_ENDPOINT names another endpoint, and skips the test for EC2.
    """
    if not (service := _service()):
        return None
    return CLOUD._replace(service=service).user_data()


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
    is_a_fact = plain_facts.is_plain(region.strip())  # That needs no signature.
    return Found({"aws": {"region": region.strip()}}, desc, is_decoded=is_a_fact)


def _service() -> Service | None:
    if isinstance(service := cloud_services.ec2(), str):
        log.info(f"no data: {service}")
        return None
    return service
