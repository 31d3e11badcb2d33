"""The VNICs of Oracle Cloud's metadata. Only the first has DHCP, and the fallback is for that."""

from ebc_core.runtime.errors import Failure
from ebc_core.settings.tree import Table
from ebc_providers.framework import further_links
from ebc_providers.framework.facts import pick

_MTU = 9000


def as_version1(document: Table) -> Table:
    """Give the further VNICs their addresses, if the image asks. A pod network's must have none."""
    vnics = pick(document, "vnics.*") or []
    if len(vnics) < 2 or not further_links.switch("Oracle", "configure_secondary_nics"):
        return {}
    if pick(vnics, "0.nicIndex") is not None:
        raise Failure("on bare metal, further VNICs are VLANs; describe them in provision.network")
    items = [
        {"type": "physical", "id": f"nic{number}", "mac_address": mac, "mtu": _MTU}
        | {"subnets": _subnets(vnic)}
        for number, vnic in enumerate(vnics[1:], 1)
        if (mac := pick(vnic, "macAddr"))
    ]
    return {"config": items}


def _subnets(vnic: Table) -> list[Table]:
    addresses = [(vnic.get("privateIp"), vnic.get("subnetCidrBlock"))]
    sixes = pick(vnic, "ipv6Addresses.*") or ()
    addresses += [(each, vnic.get("ipv6SubnetCidrBlock")) for each in sixes]
    return [
        {"type": "static", "address": address, "prefix": str(block).partition("/")[2]}
        for address, block in addresses
        if address
    ]
