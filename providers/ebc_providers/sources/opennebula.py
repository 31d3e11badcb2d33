"""OpenNebula: the variables in context.sh on the context disc. The script is never run."""

import re

from ebc_core.runtime import limits, log
from ebc_core.runtime.errors import Failure
from ebc_core.runtime.mounts import MEDIA
from ebc_core.settings.tree import Table
from ebc_core.userdata.envelopes import properties
from ebc_providers.framework import platform_network, shell_variables
from ebc_providers.framework.facts import table, with_common_names
from ebc_providers.framework.results import Facts, Found, from_platform

_PATHS = (f"{MEDIA}/context/context.sh", f"{MEDIA}/cdrom/context.sh")
_USER_DATA = ("USER_DATA", "USERDATA")
# OpenNebula's own guest packages act on these.
_NOT_READ = (
    *("START_SCRIPT", "START_SCRIPT_BASE64", "INIT_SCRIPTS"),
    *("USERNAME", "PASSWORD", "PASSWORD_BASE64", "CRYPTED_PASSWORD", "CRYPTED_PASSWORD_BASE64"),
)


def user_data() -> Found | None:
    """Read USER_DATA from context.sh on OpenNebula's disc, labelled CONTEXT or CDROM."""
    path, variables = _context()
    if unread := [name for name in _NOT_READ if variables.get(name)]:
        log.warn(f"{path}: {', '.join(unread)} will have no effect; use USER_DATA instead")
    desc = f"USER_DATA in {path}"
    text = _first(variables, *_USER_DATA).encode(errors="surrogateescape")
    encoding = _first(variables, "USERDATA_ENCODING", "USER_DATA_ENCODING")
    data = properties.unwrap(text, encoding.encode(errors="replace"), desc)
    return from_platform({desc: data}, lambda: _facts(variables))


def facts() -> Found | None:
    """Set settings.platform from context.sh on OpenNebula's disc, labelled CONTEXT or CDROM."""
    path, variables = _context()
    if not variables:
        return None
    found = Found({"platform": _facts(variables).platform}, path)
    return platform_network.added(found, path, lambda: _network(variables))


def _network(variables: dict[str, str]) -> Table:
    """In version 1, with an item for each ETHn_MAC."""
    items = []
    for name in [name[:-4] for name in variables if re.fullmatch(r"ETH[0-9]+_MAC", name)]:
        item = {"type": "physical", "id": name.lower(), "mtu": variables.get(f"{name}_MTU")}
        if (mac := variables[f"{name}_MAC"]) and (subnets := _subnets(variables, name)):
            items.append(item | {"mac_address": mac, "subnets": subnets})
    return {"config": items} if items else {}


def _subnets(variables: dict[str, str], link: str) -> list[Table]:
    def value(*keys: str) -> str:
        return _first(variables, *(f"{link}_{key}" for key in keys))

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


def _facts(variables: dict[str, str]) -> Facts:
    platform = table(
        "opennebula",
        instance_id=_first(variables, "VMID", "VM_ID"),
        hostname=_first(variables, "SET_HOSTNAME", "HOSTNAME"),
        private_ipv4=variables.get("ETH0_IP"),
        ipv6=variables.get("ETH0_IP6"),
        ssh_keys=[variables.get("SSH_PUBLIC_KEY"), variables.get("SSH_KEY")],
    )
    return Facts(platform, with_common_names(variables, platform))


def _first(variables: dict[str, str], *names: str) -> str:
    return next(filter(None, map(variables.get, names)), "")


def _context() -> tuple[str, dict[str, str]]:
    for path in _PATHS:
        if (data := limits.read_node_file(path, limits.ENCODED_USER_DATA)) is not None:
            return path, _variables(data.decode("utf-8-sig", "surrogateescape"), path)
    return _PATHS[0], {}


def _variables(script: str, path: str) -> dict[str, str]:
    variables: dict[str, str] = {}
    for line, words, expands in shell_variables.statements(script, path):
        pairs = [word.partition("=") for word in words[words[0] == "export" :]]
        if not expands and all(re.fullmatch(r"\w+", name) and sign for name, sign, _ in pairs):
            variables.update((name, value) for name, _, value in pairs)
        elif any(name in _USER_DATA and sign for name, sign, _ in pairs):
            raise Failure(f"{path}, line {line}: put the user data in single quotes, or use base64")
        else:
            log.warn(f"{path}, line {line} is skipped: only a shell could run it")
    return variables
