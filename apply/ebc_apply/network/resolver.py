"""The network's name servers, on an image where nothing takes them from systemd-networkd."""

from ebc_apply.job import Job
from ebc_apply.tree import commit, history
from ebc_apply.tree.view import Change, Item, Tree
from ebc_apply.units.unit_install import UNITS
from ebc_core.runtime import log, network_files, systemd
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.sections.network_model import NetworkConfig

_PATH = "/etc/resolv.conf"
_LEASES = "/run/systemd/netif/leases/[0-9]*"
_UNIT = "ebc-name-servers"
_SCRIPT = "/etc/early-boot-config/name-servers.sh"
_LINK = f"{UNITS}/paths.target.wants/{_UNIT}.path"
# A lease comes after we have gone on, and again at each boot, so systemd waits for it.
_FOR_DHCP = {
    f"{UNITS}/{_UNIT}.path": f"""[Unit]
Description=Wait for a DHCP lease

[Path]
PathExistsGlob={_LEASES}
""",
    f"{UNITS}/{_UNIT}.service": f"""[Unit]
Description=Write the name servers of the DHCP lease
Before=network-online.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=-/bin/sh {_SCRIPT}
""",
    _SCRIPT: f"""servers=$(sed -n 's/^DNS=//p' {_LEASES})
domains=$(sed -n 's/^DOMAINNAME=/ /p; s/^DOMAIN_SEARCH_LIST=/ /p' {_LEASES} | tr -d '\\n')
if [ -n "$servers" ] && [ ! -L {_PATH} ]; then
    set -f
    {{
        printf 'nameserver %s\\n' $servers
        [ -z "$domains" ] || printf 'search%s\\n' "$domains"
    }} >{_PATH}
fi
""",
}


def write(network: NetworkConfig, job: Job) -> list[Change]:
    """Have resolv.conf name the given servers, or else DHCP's, unless the settings give that file.

    A failure is a warning, since the links are up and the logins are still to come.
    """
    provision, tree = job.settings.provision, Tree()
    is_given = _PATH in provision.files or _PATH in provision.links
    tree.now_planning(("provision", "network"))
    try:
        follows_dhcp = _plan(NetworkConfig() if is_given else network, tree)
        history.note(job, changes := tree.changes())
        if changes and not job.dry_run:
            commit.commit(changes)
            if systemd.is_running() and any(change.path == _LINK for change in changes):
                systemd.queue("start" if follows_dhcp else "stop", f"{_UNIT}.path")
    except (Failure, OSError) as error:
        log.warn(f"the network's nameservers have no effect: {describe_error(error)}")
        return []
    return changes


def _plan(network: NetworkConfig, tree: Tree) -> bool:
    """Plan resolv.conf, or the units that write it from a lease. Tell whether it is the units."""
    devices = [device for _, _, device in network.devices()]
    given = [device.nameservers for device in devices]
    servers = dict.fromkeys(address for each in given for address in each.addresses)
    lines = [f"nameserver {address}\n" for address in servers]
    if domains := dict.fromkeys(domain for each in given for domain in each.search):
        lines.append(f"search {' '.join(domains)}\n")
    old = tree.get(path := tree.resolve(_PATH))
    is_link = bool(old and old.kind == "link")
    is_anothers = is_link and tree.read(_PATH) is not None
    if servers and is_anothers:
        raise Failure(f"{_PATH} is a link to another program's file; enable systemd-resolved")
    is_leased = any(each.dhcp4 and each.dhcp4_overrides.use_dns for each in devices)
    follows_dhcp = is_leased and not (servers or is_anothers)
    if servers or (follows_dhcp and is_link):
        tree.put(path, _file("".join(lines)))
    wanted = {name: _file(text) for name, text in _FOR_DHCP.items()}
    for name, item in (wanted | {_LINK: Item("link", target=f"{UNITS}/{_UNIT}.path")}).items():
        if follows_dhcp or tree.get(tree.resolve(name)):
            tree.put(tree.resolve(name), item if follows_dhcp else None)
    return follows_dhcp


def _file(text: str) -> Item:
    return Item("file", 0o644, content=((network_files.HEADER + text).encode(),))
