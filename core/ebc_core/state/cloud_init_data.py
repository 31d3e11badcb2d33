"""cloud-init's instance-data.json: the whole of it for root, and a part for anyone."""

from typing import Any

from ebc_core.settings import instance_data
from ebc_core.settings.tree import Table

REDACTED = "redacted for non-root user"
_WITH_HYPHENS = ("availability_zone", "cloud_name", "instance_id", "local_hostname")
# Anyone may read a value in `ds` only if its key is one of these, in any case and without - and _.
# The rest may hold what the owner has put there, such as a token in a tag.
_HARMLESS = """
    accountid adminusername amiid amilaunchindex architecture availabilitydomain availabilityzone
    azenvironment canonicalregionname computername displayname domain dropletid eipv4 faultdomain
    gateway hostname id imageid instanceid instancelifecycle instancetype instancev2id interfaceid
    ip ipaddress ipv6 ipv6s keydata label launchindex localhostname localipv4 localipv4s location
    mac macaddr macaddress machinetype metadataapiversion name netmask ociadname partition plan
    privateip privateipaddress privateipv4 publichostname publicipaddress publicipv4 publicipv4s
    region regioncode regionid resourcegroupname shape subnetid subnetipv4cidrblock type uuid vmid
    vmsize vpcid vpcipv4cidrblock zone zoneid availabilityzoneid
"""


def document(platform: Table, ds: Table) -> Table:
    v1 = {
        "_beta_keys": ["subplatform"],
        # cloud-init's words for a machine without a platform.
        **dict.fromkeys(("cloud_id", "cloud_name", "platform"), "none"),
        "subplatform": "config",
        "instance_id": "iid-datasource-none",
        **instance_data.of_node(),
        **instance_data.of_platform(platform),
        **ds.get("v1", {}),
    }
    ds = {key: value for key, value in ds.items() if key != "v1"}
    v1 |= {name.replace("_", "-"): v1[name] for name in _WITH_HYPHENS}
    common = instance_data.common_meta_data(platform)
    return {
        "base64_encoded_keys": [],
        "ds": ds or {"meta_data": {key.replace("_", "-"): fact for key, fact in common.items()}},
        "sensitive_keys": [],
        "sys_info": instance_data.sys_info(v1),
        "v1": v1,
    }


def for_anyone(whole: Table) -> Table:
    """Return the document with only the harmless values of `ds`, and the paths of the others."""
    harmless, hidden = set(_HARMLESS.split()), set[str]()

    def shown(value: Any, path: str, key: str) -> Any:
        word = key.lower().replace("-", "").replace("_", "")
        if word == "publickeys" or value in (None, "") or isinstance(value, bool):
            return value
        if isinstance(value, dict):
            return {name: shown(item, f"{path}/{name}", name) for name, item in value.items()}
        if isinstance(value, list):
            return [shown(item, path, key) for item in value]
        if word in harmless:
            return value
        hidden.add(path)
        return REDACTED

    return whole | {"ds": shown(whole["ds"], "ds", "ds"), "sensitive_keys": sorted(hidden)}
