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
            aliases = _aliases(variables, name)
            items.append(item | {"mac_address": mac, "subnets": [*subnets, *aliases]})
    return {"config": items} if items else {}


def _aliases(variables: dict[str, str], link: str) -> list[Table]:
    """Return a link's further addresses, but for external ones, which the host translates."""
    return [
        {key: subnet[key] for key in ("type", "address", "netmask")}
        for alias in (x[:-4] for x in variables if re.fullmatch(rf"{link}_ALIAS[0-9]+_MAC", x))
        if not variables.get(f"{alias}_DETACH")
        if variables.get(f"{alias}_EXTERNAL", "").lower() not in ("yes", "true", "1")
        for subnet in _subnets(variables, alias)
        if subnet["type"] == "static"
    ]


def _routes(text: str) -> list[Table]:
    """Return the routes in a text like `10.0.0.0/8 via 192.0.2.1, 10.1.0.0/16 via 192.0.2.2`."""
    entries = (re.split(r"\s+via\s+", each.strip(), maxsplit=1) for each in text.split(","))
    return [{"destination": to, "gateway": "".join(via)} for to, *via in entries if to]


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
    fours = len(found)
    if (method := value("IP6_METHOD")) in ("auto", "dhcp"):
        found.append({"type": "ipv6_slaac" if method == "auto" else "dhcp6"})
    elif method not in ("skip", "disable"):
        gateway = value("IP6_GATEWAY", "GATEWAY6")
        found += static(value("IP6", "IPV6"), value("IP6_PREFIX_LENGTH"), gateway)
        found += static(value("IP6_ULA"), "64")
    if found:
        found[0]["routes"] = _routes(value("ROUTES"))
    for number, subnet in enumerate(found):
        if subnet["type"] != "static" or subnet["gateway"] or subnet.get("routes"):
            subnet["metric"] = value("METRIC") if number < fours else value("IP6_METRIC", "METRIC")
    shared = {
        "dns_nameservers": [value("DNS"), variables.get("DNS")],
        "dns_search": [value("SEARCH_DOMAIN"), variables.get("SEARCH_DOMAIN")],
    }
    return [subnet | shared for subnet in found]
