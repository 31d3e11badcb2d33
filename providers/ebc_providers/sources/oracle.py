"""Oracle Cloud Infrastructure."""

from ebc_core.net.metadata import LINK_LOCAL, Service
from ebc_providers.framework import cloud
from ebc_providers.framework.facts import json_value
from ebc_providers.networks.oracle import as_version1

_CLOUD = cloud.Cloud(
    "oracle",
    "Oracle Cloud",
    Service(
        "Oracle Cloud's metadata service",
        [LINK_LOCAL, "[fd00:c1::a9fe:a9fe]"],
        headers={"Authorization": "Bearer Oracle"},
    ),
    "/opc/v2/instance/metadata/user_data",
    lambda session: {
        **cloud.json_at(session, "/opc/v2/instance/"),
        "vnics": json_value(session.get("/opc/v2/vnics/") or b"[]", "Oracle Cloud's VNICs"),
    },
    {
        "instance_id": "id",
        "hostname": "hostname",
        "region": "canonicalRegionName",
        "zone": "availabilityDomain",
        "instance_type": "shape",
        "private_ipv4": "vnics.0.privateIp",
        "tags": "freeformTags",
        "ssh_keys": "metadata.ssh_authorized_keys",
    },
    unwrap=cloud.base64,
    network=lambda document, _: as_version1(document),
    ds=lambda _, document: document,
)
facts, user_data = _CLOUD.facts, _CLOUD.user_data
