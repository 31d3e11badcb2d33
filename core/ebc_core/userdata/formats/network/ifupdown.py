"""ifupdown's text, as in /etc/network/interfaces, as a document in version 1."""

import re
from collections.abc import Iterator

from ebc_core.settings.tree import Table
from ebc_core.userdata.formats.network.fields import Warn

_SUBNET_TYPES = {
    ("inet", "static"): "static",
    ("inet", "dhcp"): "dhcp4",
    ("inet6", "static"): "static6",
    ("inet6", "dhcp"): "dhcp6",
    ("inet6", "auto"): "ipv6_slaac",
}
_SAME_IN_A_SUBNET = ("netmask", "gateway", "broadcast", "network", "metric", "pointopoint", "scope")
_RESOLVERS = {
    "dns_nameservers": "address",
    "dns_nameserver": "address",
    "dns_search": "search",
    "dns_domain": "search",
}
_ROUTE_WORDS = {"via": "gateway", "gw": "gateway"} | {x: x for x in ("netmask", "metric", "table")}


def as_version1(text: str, warn: Warn) -> Table:
    """Return an item for each link. A stanza needs no `auto` line, as in cloud-init."""
    items: dict[str, Table] = {}
    shared: Table = {"type": "nameserver"}
    item: Table | None = None
    subnet: Table = {}
    for number, (word, *values) in _lines(text):
        option, is_read = word.replace("-", "_"), bool(values)
        if word == "iface":
            item, subnet = _start_stanza(values, items)
            is_read = item is not None
        elif word == "auto" or word.startswith("allow-"):
            continue
        elif option in _RESOLVERS and (not item or item["type"] == "loopback"):
            shared.setdefault(_RESOLVERS[option], []).extend(values)  # Proxmox puts them here.
        elif item and values:
            is_read = _add_option(option, values, item, subnet)
        else:
            is_read = False
        if not is_read:  # Only the first word is shown, since the rest may be a password.
            warn(f"line {number}: this `{word[:40]}` is not supported, and has no effect")
    for name, each in items.items():
        if master := items.get(each.pop("master", "")):
            master.setdefault("bond_interfaces", []).append(name)
            master["type"] = "bond"
    for each in items.values():
        if each["type"] not in ("bond", "bridge"):
            each.pop("params", None)  # By custom, a bond's members repeat its options.
    return {"version": 1, "config": [*items.values(), *([shared] if len(shared) > 1 else [])]}


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the words of each line, with its continuations and without comments."""
    words: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).rstrip()
        words += line.removesuffix("\\").split()
        if words and not line.endswith("\\"):
            yield number, words
            words = []


def _start_stanza(values: list[str], items: dict[str, Table]) -> tuple[Table | None, Table]:
    """Return the item and the subnet that the next lines belong to."""
    label, family, method = [*values, "", "", ""][:3]
    kind = _SUBNET_TYPES.get((family, method))
    if values[3:] or not (kind or method in ("manual", "loopback")):
        return None, {}
    name = label.partition(":")[0]  # eth0:1 is a further address of eth0.
    new: Table = {"type": "loopback" if name == "lo" else "physical", "name": name, "subnets": []}
    if tagged := re.fullmatch(r"(.+)\.([0-9]{1,4})", name):
        new |= {"type": "vlan", "vlan_link": tagged[1], "vlan_id": tagged[2]}
    item = items.setdefault(name, new)
    item["subnets"].append(subnet := {"type": kind or "loopback"})  # That type asks for nothing.
    return item, subnet


def _add_option(option: str, values: list[str], item: Table, subnet: Table) -> bool:
    """Add one line of a stanza, and tell whether it is understood."""
    if option == "address" and "address" in subnet:
        item["subnets"].append({"type": subnet["type"], "address": values[0]})
    elif option in ("address", *_SAME_IN_A_SUBNET):
        subnet[option] = values[0]
    elif option in _RESOLVERS:
        key = "dns_search" if _RESOLVERS[option] == "search" else "dns_nameservers"
        subnet.setdefault(key, []).extend(values)
    elif option in ("mtu", "hwaddress", "vlan_id"):
        item["mac_address" if option == "hwaddress" else option] = values[-1]
    elif option == "accept_ra":
        item[option] = values[0] != "0"
    elif option == "dhcp" and subnet["type"] == "ipv6_slaac":
        subnet["type"] = "ipv6_slaac" if values[0] == "0" else "ipv6_dhcpv6-stateless"
    elif option == "vlan_raw_device":
        item |= {"type": "vlan", "vlan_link": values[0]}
        item.setdefault("vlan_id", item["name"][len(item["name"].rstrip("0123456789")) :])
    elif option == "bond_master":
        item["master"] = values[0]
    elif option == "slaves" or option.startswith(("bond_", "bridge_")):
        key = "bond_slaves" if option == "slaves" else option
        params = item.setdefault("params", {})
        params[key] = " ".join([*params.get(key, "").split(), *values])
        if key in ("bond_slaves", "bridge_ports"):
            item["type"] = key.partition("_")[0]
    elif option in ("up", "post_up"):
        return _add_command(values, item, subnet)
    else:  # A command that takes a route or an address back is the manager's job.
        return option in ("down", "pre_down", "post_down") and bool({"del", "delete"} & {*values})
    return True


def _add_command(words: list[str], item: Table, subnet: Table) -> bool:
    """Add what `ip address add`, `ip route add` or `route add` would, if it is one of those."""
    command = re.sub(r" \|\| true$", "", " ".join(words))
    own_link = rf" dev (\$IFACE|\$\{{IFACE\}}|{re.escape(item['name'])})(?= |$)"
    command = re.sub(rf"{own_link}| -[46](?= )| -A inet6?(?= )|^(/usr)?/s?bin/", "", command)
    if found := re.fullmatch(r"ip a(?:ddr(?:ess)?)? add (\S+)", command):
        item["subnets"].append({"type": "static", "address": _as_host(found[1])})
        return True
    if not (found := re.fullmatch(r"(?:ip r(?:oute)?|route) add(?: -net| -host)? (.+)", command)):
        return False
    to, *rest = found[1].split()
    route: Table = {"onlink": True} if "onlink" in rest else {}
    rest = [word for word in rest if word != "onlink"]
    if len(rest) % 2 or not _ROUTE_WORDS.keys() >= set(rest[::2]):
        return False
    route |= {_ROUTE_WORDS[key]: value for key, value in zip(rest[::2], rest[1::2], strict=True)}
    route["destination"] = to if to == "default" or "netmask" in route else _as_host(to)
    subnet.setdefault("routes", []).append(route)
    return True


def _as_host(address: str) -> str:
    return address if "/" in address else f"{address}/{128 if ':' in address else 32}"
