"""The key `lxd`."""

import json
import re
from collections.abc import Iterator

from ebc_core.userdata.formats.cloud_config import snap
from ebc_core.userdata.formats.cloud_config.modules import Module, fields_of, option, piped, words
from ebc_core.userdata.formats.cloud_config.translation import Translation
from ebc_core.userdata.formats.cloud_config.value import Fields

_INIT = (
    *("network_address", "network_port", "storage_backend", "storage_create_device"),
    *("storage_create_loop", "storage_pool"),
)
_BRIDGE = (
    *("mode", "name", "mtu", "domain", "ipv4_dhcp_first", "ipv4_dhcp_last", "ipv4_dhcp_leases"),
    *(f"ipv{version}_{name}" for version in "46" for name in ("address", "netmask", "nat")),
)
# The program that each storage driver needs, and its package.
_TOOLS = {
    "zfs": ("zfs", "zfsutils-linux"),
    "lvm": ("lvcreate", "lvm2"),
    "btrfs": ("mkfs.btrfs", "btrfs-progs"),
}


def lxd(config: Fields, out: Translation) -> None:
    if not (fields := fields_of(config, "lxd", "init", "bridge", "preseed")):
        return
    init, bridge = (
        fields["init"].fields(*_INIT, "trust_password"),
        fields["bridge"].fields(*_BRIDGE),
    )
    if (preseed := fields["preseed"].text()) and (init or bridge):
        raise fields["preseed"].error("cannot stand beside init or bridge; keep one")
    module = Module("lxd", config["lxd"], out)
    drivers = {init["storage_backend"].text(), *re.findall(r"""\bdriver"?: *["']?(\w+)""", preseed)}
    for driver in sorted(drivers & _TOOLS.keys()):
        module.install(_TOOLS[driver][1:], unless=_TOOLS[driver][0], verb=f"add-{driver}-for")
    module.script(
        'PATH="$PATH:/snap/bin"',
        snap.WAIT,
        "command -v lxd >/dev/null || snap install lxd",
        "lxd waitready --timeout=300",
        f"{piped(preseed)} | lxd init --preseed" if preseed else "",
        *(_init(init) if init else ()),
        *(_bridge(bridge, is_after_init=bool(init)) if bridge else ()),
    )


def _init(init: Fields) -> Iterator[str]:
    options = {name: option(name.replace("_", "-"), init[name]) for name in _INIT}
    line = words("lxd", "init", "--auto", *options.values())
    if options.pop("storage_backend").endswith("=lvm"):  # Some kernels have no thin pools.
        line += " || { lxc storage create default lvm lvm.use_thinpool=false; "
        line += words("lxd", "init", "--auto", *options.values()) + "; }"
    yield line
    if password := init["trust_password"].text():
        preseed = json.dumps({"config": {"core.trust_password": password}})
        yield f"{piped(preseed)} | lxd init --preseed"


def _bridge(bridge: Fields, is_after_init: bool) -> Iterator[str]:
    def lxc(*arguments: str) -> str:
        return words("lxc", *arguments, "--force-local")

    mode = bridge.required("mode").choice("none", "existing", "new")
    name = bridge["name"].text() or "lxdbr0"
    bridge["ipv4_dhcp_leases"].ignore("LXD has no such setting")
    if mode == "none":
        return
    if is_after_init and name == "lxdbr0":  # `lxd init` may have made and attached its own.
        if mode == "new":
            detach = lxc("network", "detach-profile", name, "default")
            yield f"if {detach}; then {lxc('network', 'delete', name)}; fi"
        yield f"{lxc('profile', 'device', 'remove', 'default', 'eth0')} || [ $? = 1 ]"
    if mode == "new":
        yield lxc("network", "create", name, *_bridge_settings(bridge))
    yield lxc("network", "attach-profile", name, "default", "eth0")


def _bridge_settings(bridge: Fields) -> Iterator[str]:
    for family in ("ipv4", "ipv6"):
        if not (address := bridge[f"{family}_address"].text()):
            yield f"{family}.address=none"
            continue
        yield f"{family}.address={address}/{bridge.required(f'{family}_netmask').text()}"
        yield f"{family}.nat=true" * bridge[f"{family}_nat"].flag(default=family == "ipv4")
        if family == "ipv4" and (first := bridge["ipv4_dhcp_first"].text()):
            yield f"ipv4.dhcp.ranges={first}-{bridge.required('ipv4_dhcp_last').text()}"
    yield option("dns.domain", bridge["domain"], prefix="")
    yield "" if bridge["mtu"].raw == -1 else option("bridge.mtu", bridge["mtu"], prefix="")


KEYS = {lxd: "lxd"}
