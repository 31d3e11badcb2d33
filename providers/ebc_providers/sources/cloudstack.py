"""Apache CloudStack: its config drive, or else the service on the network's virtual router."""

from contextlib import suppress

from ebc_core.net.endpoint import Endpoint
from ebc_core.net.http import addresses
from ebc_core.net.metadata import Service
from ebc_core.runtime import limits
from ebc_core.runtime.deadline import Deadline
from ebc_core.runtime.retry import Transient, Unreachable
from ebc_providers.framework import cloud, config_drive, dhcp, discs, password_server
from ebc_providers.framework.results import Facts, Found, from_platform

_ON_DRIVE = f"{config_drive.DRIVE}/cloudstack"
_FOLDER = "/latest/meta-data"
_ITEMS = {
    "instance_id": "instance-id",
    "hostname": "local-hostname",
    "region": "availability-zone",
    "zone": "availability-zone",
    "instance_type": "service-offering",
    "private_ipv4": "local-ipv4",
    "public_ipv4": "public-ipv4",
    "ssh_keys": "public-keys",
}


def _router() -> str:
    """The host `data-server`, or else the DHCP server, or else the gateway."""
    for address in filter(None, (find() for find in (_data_server, dhcp.server, dhcp.gateway))):
        # Another router's 404 must not pass for "no user data".
        with suppress(Transient):
            status, _ = Endpoint(address, Deadline(1)).request("GET", f"{_FOLDER}/instance-id", {})
            if status == 200:
                return address
    raise Unreachable("it is not at data-server, the DHCP server or the gateway")


def _data_server() -> str | None:
    try:
        host = str(addresses("data-server", 80, Deadline(1).remaining)[0][1][0])
    except OSError:
        return None
    return f"[{host}]" if ":" in host else host


_CLOUD = cloud.Cloud(
    "cloudstack",
    "CloudStack",
    Service("CloudStack's metadata service", [_router]),
    "/latest/user-data",
    lambda session: cloud.items(session, _FOLDER, *_ITEMS.values()),
    _ITEMS,
    ds=lambda session, _: {"meta_data": cloud.whole_tree(session, _FOLDER)},
)
_PASSWORDS = Service(
    "CloudStack's password server", [lambda: f"{_router()}:{password_server.PORT}"]
)


def facts() -> Found | None:
    """Set settings.platform from CloudStack's config drive, or else its metadata service."""
    if not (described := _facts_on_drive()):
        found = _CLOUD.facts()
        return password_server.added(found, _PASSWORDS, "/") if found else None
    password = limits.read_node_file(f"{_ON_DRIVE}/password/vm_password.txt")
    found = password_server.with_password(_CLOUD.found(described), password)
    return config_drive.with_network(found, tree) if (tree := config_drive.mounted()) else found


def check_in() -> None:
    """Set a password that has been reset, and tell CloudStack's router that it is saved."""
    if not _facts_on_drive():
        password_server.check_in(_CLOUD.service, _FOLDER, _PASSWORDS, "/")


def user_data() -> Found | None:
    """Read user data from CloudStack's config drive, or else its metadata service."""
    tree = config_drive.mounted()  # The drive repeats most of its files in OpenStack's form.
    if not discs.names(_ON_DRIVE):
        return config_drive.user_data(tree, _CLOUD.variant) if tree else _CLOUD.user_data()
    path = f"{_ON_DRIVE}/userdata/user_data.txt"
    return from_platform(
        {path: limits.read_node_file(path)},
        lambda: _facts_on_drive() or Facts({}, {}),
        lambda: config_drive.vendor_data(tree) if tree else {},
    )


def _facts_on_drive() -> Facts | None:
    """Each item is a file NAME.txt. Early drives have underscores in the names."""
    if not discs.names(f"{_ON_DRIVE}/metadata") and (tree := config_drive.mounted()):
        return config_drive.read_facts(tree, _CLOUD.variant)
    if not discs.names(_ON_DRIVE):
        return None
    items = {}
    for name in discs.names(f"{_ON_DRIVE}/metadata"):
        data = limits.read_node_file(f"{_ON_DRIVE}/metadata/{name}") or b""
        items[name.removesuffix(".txt").replace("_", "-")] = data.decode(errors="replace").strip()
    return _CLOUD.describe(items)
