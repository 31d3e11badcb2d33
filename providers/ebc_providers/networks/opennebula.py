"""The ETHn_ variables of OpenNebula's context."""

import re

from ebc_core.settings.tree import Table
from ebc_providers.framework.shell_variables import first_set


def as_version1(variables: dict[str, str]) -> Table:
    """Each ETHn_MAC gives an item."""
    items = []
    for name in [name[:-4] for name in variables if re.fullmatch(r"ETH[0-9]+_MAC", name)]:
        item = {"type": "physical", "id": name.lower(), "mtu": variables.get(f"{name}_MTU")}
        if (mac := variables[f"{name}_MAC"]) and (subnets := _subnets(variables, name)):
            items.append(item | {"mac_address": mac, "subnets": subnets})
    return {"config": items} if items else {}


def _subnets(variables: dict[str, str], link: str) -> list[Table]:
    def value(*keys: str) -> str:
        return first_set(variables, *(f"{link}_{key}" for key in keys))

    def static(address: str, mask: str, gateway: str = "") -> list[Table]:
        subnet = {"type": "static", "address": address, "netmask": mask, "gateway": gateway}
        return [subnet] if address else []

    found: list[Table] = []
    if (method := value("METHOD")) == "dhcp":
        found.append({"type": "dhcp4"})
    elif method != "skip":
        found += static(value("IP"), value("MASK"), value("GATEWAY"))
    if (method := value("IP6_METHOD")) in ("auto", "dhcp"):
        found.append({"type": "ipv6_slaac" if method == "auto" else "dhcp6"})
    elif method not in ("skip", "disable"):
        found += static(value("IP6"), value("IP6_PREFIX_LENGTH"), value("IP6_GATEWAY", "GATEWAY6"))
        found += static(value("IP6_ULA"), "64")
    shared = {
        "metric": value("METRIC"),
        "dns_nameservers": [value("DNS"), variables.get("DNS")],
        "dns_search": value("SEARCH_DOMAIN"),
    }
    return [subnet | shared for subnet in found]
