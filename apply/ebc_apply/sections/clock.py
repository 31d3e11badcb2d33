"""The time zone, and the servers that the clock follows."""

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.planning.planner import warn_once
from ebc_apply.tree import distribution
from ebc_apply.tree.view import Item, Tree
from ebc_apply.units import unit_install
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import File, Unit, place
from ebc_core.sections.system import Ntp
from ebc_core.settings import setting_files
from ebc_core.settings.tree import suggestion

_ZONES = "/usr/share/zoneinfo"
_CHRONY_FILES = ("/etc/chrony/chrony.conf", "/etc/chrony.conf")  # Debian's, and Red Hat's.
_CHRONY_SOURCES = "/etc/chrony/sources.d/early-boot-config.sources"
_TIMESYNCD_FILE = "/etc/systemd/timesyncd.conf.d/early-boot-config.conf"
CONFIGURATION = {
    "chrony": (*_CHRONY_FILES, _CHRONY_SOURCES),
    "systemd-timesyncd": (_TIMESYNCD_FILE,),
}
UNITS = {
    "chrony": ("chrony.service", "chronyd.service"),
    "systemd-timesyncd": ("systemd-timesyncd.service",),
}


def plan_timezone(zone: str, files: HostFiles) -> None:
    tree, where, target = files.planner.tree, place("timezone"), f"{_ZONES}/{zone}"
    found = tree.get(tree.resolve(target, follow=True))
    if not tree.names(_ZONES):
        warn_once(f"{where} takes effect only once the package tzdata is installed")
    elif found is None or found.kind != "file":
        area = zone.rpartition("/")[0]
        near = [f"{area}/{name}".lstrip("/") for name in tree.names(f"{_ZONES}/{area}")]
        hint = suggestion(zone, near) if near else "give a name such as Europe/Oslo"
        raise Failure(f"{where}: the image has no zone {zone} in {_ZONES}; {hint}")
    files.planner.setting(where, setting_files.LOCALTIME, Item("link", target=target))
    if tree.read("/etc/timezone") is not None or distribution.identify(tree).is_debian:
        text = Item("file", 0o644, content=(f"{zone}\n".encode(),))
        files.planner.setting(where, "/etc/timezone", text)


def ntp_units(ntp: Ntp | None) -> dict[str, Unit]:
    """The client's unit, to be enabled."""
    if ntp is None or not ntp.enabled:
        return {}
    disk = Tree()
    client = _client(ntp, disk)
    if unit := _unit(client, disk):
        return {unit: Unit(enabled=True)}
    warn_once(f"{place('ntp')} takes effect only once {client} is installed")
    return {}


def plan_ntp(ntp: Ntp | None, files: HostFiles) -> None:
    tree, timesyncd, sources = files.planner.tree, None, None
    if ntp and ntp.enabled and (ntp.servers or ntp.pools):
        lines = [f"server {name} iburst" for name in ntp.servers]
        lines += [f"pool {name} iburst" for name in ntp.pools]
        main = next((path for path in _CHRONY_FILES if tree.read(path) is not None), None)
        if _client(ntp, Tree()) != "chrony":
            timesyncd = f"[Time]\nNTP=\nNTP={' '.join([*ntp.servers, *ntp.pools])}\n"
        elif main is None and distribution.identify(tree).is_debian:
            sources = "".join(f"{line}\n" for line in lines)  # The package will bring the rest.
        else:
            path = tree.resolve(main or _CHRONY_FILES[1], follow=True)
            files.planner.lines(path, lines, File(), outdated=r"\s*(server|pool)\s")
    files.keep(place("ntp"), _TIMESYNCD_FILE, timesyncd)
    files.keep(place("ntp"), _CHRONY_SOURCES, sources)


def _client(ntp: Ntp, tree: Tree) -> str:
    if ntp.client != "auto":
        return ntp.client
    has_chrony = _unit("chrony", tree) or any(tree.read(path) for path in _CHRONY_FILES)
    return "chrony" if has_chrony else "systemd-timesyncd"


def _unit(client: str, tree: Tree) -> str | None:
    return next((name for name in UNITS[client] if unit_install.find(name, tree)), None)
