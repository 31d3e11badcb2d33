"""The servers that the clock follows."""

from collections.abc import Sequence

from msgspec.structs import replace

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.tree import distribution
from ebc_apply.tree.view import Tree
from ebc_apply.units import unit_install
from ebc_core.runtime import log, systemd
from ebc_core.schema.provision import place
from ebc_core.schema.settings import Settings
from ebc_core.sections.files import File
from ebc_core.sections.ntp import Ntp
from ebc_core.sections.units import Unit
from ebc_core.state import needed_packages

_CHRONY_FILES = ("/etc/chrony/chrony.conf", "/etc/chrony.conf")  # Debian's, and Red Hat's.
_CHRONY_SOURCES = "/etc/chrony/sources.d/early-boot-config.sources"
_CHRONY_SERVING = "/etc/chrony/conf.d/early-boot-config.conf"
_TIMESYNCD_FILE = "/etc/systemd/timesyncd.conf.d/early-boot-config.conf"
_UNITS = {
    "chrony": ("chrony.service", "chronyd.service"),
    "systemd-timesyncd": ("systemd-timesyncd.service",),
}


TAKES_BACK = True
WATCHES = (*_CHRONY_FILES, _CHRONY_SOURCES, _CHRONY_SERVING, _TIMESYNCD_FILE)


def expand(settings: Settings) -> Settings:
    """Return the settings with the client's unit enabled, unless they say otherwise."""
    ntp, units, disk = settings.provision.ntp, settings.provision.units, Tree()
    if ntp is None or not ntp.enabled:
        return settings
    if not (name := _unit(client := _client(ntp, settings, disk), disk)):
        if not needed_packages.for_ntp(ntp.client):
            log.advise(f"{place('ntp')} takes effect only once {client} is installed")
    elif (given := units.get(name, Unit())).enabled is None and not given.mask:
        units = units | {name: replace(given, enabled=True)}
    return replace(settings, provision=settings.provision.replace(units=units))


def activate(changed: Sequence[str]) -> None:
    if _TIMESYNCD_FILE in changed:
        systemd.queue_if_up("try-restart", *_UNITS["systemd-timesyncd"])
    if set(changed) - {_TIMESYNCD_FILE}:
        systemd.queue_if_up("try-restart", *_UNITS["chrony"])


def plan(settings: Settings, files: HostFiles) -> None:
    ntp = settings.provision.ntp
    tree, timesyncd, sources, serving = files.planner.tree, None, None, None
    if ntp and ntp.enabled and (ntp.servers or ntp.pools or ntp.peers or ntp.allow):
        lines = [f"server {name} iburst" for name in ntp.servers]
        lines += [f"pool {name} iburst" for name in ntp.pools]
        more = [*(f"peer {name}" for name in ntp.peers), *(f"allow {net}" for net in ntp.allow)]
        main = next((path for path in _CHRONY_FILES if tree.read(path) is not None), None)
        if _client(ntp, settings, Tree()) != "chrony":
            timesyncd = f"[Time]\nNTP=\nNTP={' '.join([*ntp.servers, *ntp.pools])}\n"
        elif main is None and distribution.identify(tree).is_debian:
            sources = "".join(f"{line}\n" for line in lines)  # The package will bring the rest.
            serving = "".join(f"{line}\n" for line in more)
        else:
            path = tree.resolve(main or _CHRONY_FILES[1], follow=True)
            outdated = r"\s*(server|pool)\s" if lines else None
            files.planner.lines(path, lines + more, File(), outdated)
    files.keep(place("ntp"), _TIMESYNCD_FILE, timesyncd)
    files.keep(place("ntp"), _CHRONY_SOURCES, sources or None)
    files.keep(place("ntp"), _CHRONY_SERVING, serving or None)


def _client(ntp: Ntp, settings: Settings, tree: Tree) -> str:
    if ntp.client != "auto":
        return ntp.client
    has_chrony = _unit("chrony", tree) or any(tree.read(path) for path in _CHRONY_FILES)
    is_coming = "chrony" in (*settings.provision.packages.install, needed_packages.for_ntp("auto"))
    return "chrony" if has_chrony or is_coming else "systemd-timesyncd"


def _unit(client: str, tree: Tree) -> str | None:
    return next((name for name in _UNITS[client] if unit_install.find(name, tree)), None)
