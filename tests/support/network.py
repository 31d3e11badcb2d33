"""A scratch root with links and a network manager, and the files that are rendered into it."""

from ebc_apply.job import Job
from ebc_apply.network import phase
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.network_files import NETWORK_MANAGER_PREFIX, NETWORKD_PREFIX
from ebc_core.schema.settings import Settings
from ebc_core.sections.network import parse
from ebc_providers.framework import platform_network
from ebc_providers.framework.results import Found

NETWORKD, NETWORK_MANAGER = "systemd-networkd.service", "NetworkManager.service"
MAC, OTHER_MAC = "52:54:00:00:00:01", "52:54:00:00:00:02"


def add_link(node, name, mac, carrier=True, driver="virtio_net"):
    folder = f"/sys/class/net/{name}"
    for attribute, value in {"address": mac, "type": 1, "carrier": int(carrier)}.items():
        node.write(f"{folder}/{attribute}", f"{value}\n")
    (node / f"{folder}/device").mkdir()
    (node / f"{folder}/device/driver").symlink_to(f"../../../../bus/drivers/{driver}")


def add_manager(node, unit, enabled=True):
    path = f"/usr/lib/systemd/system/{unit}"
    node.write(path, "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n")
    if enabled:
        wants = node / "/etc/systemd/system/multi-user.target.wants"
        wants.mkdir(parents=True, exist_ok=True)
        (wants / unit).symlink_to(path)


def rendered(node):
    """The text of each file with a name of ours, by what follows the prefix."""
    return {
        path.name.removeprefix(start.name): path.read_text()
        for start in (node / NETWORKD_PREFIX, node / NETWORK_MANAGER_PREFIX)
        for path in sorted(start.parent.glob(f"{start.name}*"))
    }


def add_netplan(node):
    node.write("/usr/sbin/netplan", "", mode=0o755)


def from_platform(document, is_openstack=False):
    """The network that a provider prints for this document, and its warnings."""
    data = document.encode() if isinstance(document, str) else document
    with log.collecting_warnings() as warnings:
        found = platform_network.added(Found({}, ""), "seed", lambda: data, is_openstack)
    return found.settings.get("provision", {}).get("network", {}), warnings


def apply_network(network, strict=()):
    """Run the phase in this process, and give its warnings. `strict` has user data's keys."""
    with log.collecting_warnings() as warnings:
        phase.configure(parse(network), strict, Job(Settings(), state.SETTINGS, dry_run=False))
    return warnings
