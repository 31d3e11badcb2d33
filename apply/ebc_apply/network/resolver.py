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
_LINKS = "/run/systemd/netif/links/[0-9]*"
_UNIT = "ebc-name-servers"
_SCRIPT = "/etc/early-boot-config/name-servers.sh"
_LINK = f"{UNITS}/paths.target.wants/{_UNIT}.path"
_LINK6 = f"{UNITS}/systemd-networkd.service.wants/{_UNIT}6.service"
_STARTED = {_LINK: f"{_UNIT}.path", _LINK6: f"{_UNIT}6.service"}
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
    # A link's state has the servers of DHCPv6 and of routers. The file's name is the link's index.
    _SCRIPT: rf"""find_servers() {{
    for file in {_LEASES} {_LINKS}; do
        [ ! -f "$file" ] || sed -n "/^DNS=/{{s///; s/fe80:[0-9a-f:]*/&%${{file##*/}}/g; p}}" "$file"
    done
}}
pause=1
while servers=$(find_servers); [ -z "$servers" ] && [ "${{1-}}" = --wait ]; do
    sleep $((pause / 60 + 1))
    pause=$((pause + 1))
done
domains=$(sed -En 's/^DOMAIN(NAME|_SEARCH_LIST)=/ /p' {_LEASES} 2>/dev/null | tr -d '\n')
if [ -n "$servers" ] && [ ! -L {_PATH} ]; then
    set -f
    seen=
    for server in $servers; do
        case "$seen " in *" $server "*) continue ;; esac
        seen="$seen $server"
    done
    {{
        printf 'nameserver %s\n' $seen
        [ -z "$domains" ] || printf 'search%s\n' "$domains"
    }} >{_PATH}
fi
""",
}
# No file appears when servers come over IPv6, so this looks until there are any.
_FOR_IPV6 = f"""[Unit]
Description=Write the name servers from DHCPv6 or from a router

[Service]
ExecStart=-/bin/sh {_SCRIPT} --wait
"""


def write(network: NetworkConfig, job: Job) -> list[Change]:
    """Have resolv.conf name the given servers, or else DHCP's, unless the settings give that file.

    A failure is a warning, since the links are up and the logins are still to come.
    """
    provision, tree = job.settings.provision, Tree()
    is_given = _PATH in provision.files or _PATH in provision.links
    tree.now_planning(("provision", "network"))
    try:
        _plan(NetworkConfig() if is_given else network, tree)
        history.note(job, changes := tree.changes())
        if changes and not job.dry_run:
            commit.commit(changes)
            for change in changes if systemd.is_running() else ():
                if unit := _STARTED.get(change.path):
                    systemd.queue("start" if change.new else "stop", unit)
    except (Failure, OSError) as error:
        log.warn(f"the network's nameservers have no effect: {describe_error(error)}")
        return []
    return changes


def _plan(network: NetworkConfig, tree: Tree) -> None:
    """Plan resolv.conf, or the units that write it from what the network tells."""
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
    is_told = any((x.dhcp6 or x.accept_ra) and x.dhcp6_overrides.use_dns for x in devices)
    follows = (is_leased or is_told) and not (servers or is_anothers)
    if servers or (follows and is_link):
        tree.put(path, _file("".join(lines)))
    wanted = {name: (_file(text), follows) for name, text in _FOR_DHCP.items()}
    wanted[f"{UNITS}/{_STARTED[_LINK6]}"] = _file(_FOR_IPV6), follows and is_told
    for link, is_wanted in ((_LINK, follows), (_LINK6, follows and is_told)):
        wanted[link] = Item("link", target=f"{UNITS}/{_STARTED[link]}"), is_wanted
    for name, (item, is_wanted) in wanted.items():
        if is_wanted or tree.get(tree.resolve(name)):
            tree.put(tree.resolve(name), item if is_wanted else None)


def _file(text: str) -> Item:
    return Item("file", 0o644, content=((network_files.HEADER + text).encode(),))
