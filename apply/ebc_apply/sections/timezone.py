"""The time zone."""

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.tree import distribution
from ebc_apply.tree.view import Item
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import place
from ebc_core.schema.settings import Settings
from ebc_core.settings.tree import suggestion

_ZONES = "/usr/share/zoneinfo"


def plan(settings: Settings, files: HostFiles) -> None:
    zone = settings.provision.timezone or ""
    tree, where, target = files.planner.tree, place("timezone"), f"{_ZONES}/{zone}"
    found = tree.get(tree.resolve(target, follow=True))
    if not tree.names(_ZONES):
        log.advise(f"{where} takes effect only once the package tzdata is installed")
    elif found is None or found.kind != "file":
        area = zone.rpartition("/")[0]
        near = [f"{area}/{name}".lstrip("/") for name in tree.names(f"{_ZONES}/{area}")]
        hint = suggestion(zone, near) if near else "give a name such as Europe/Oslo"
        raise Failure(f"{where}: the image has no zone {zone} in {_ZONES}; {hint}")
    files.planner.setting(where, "/etc/localtime", Item("link", target=target))
    if tree.read("/etc/timezone") is not None or distribution.identify(tree).is_debian:
        text = Item("file", 0o644, content=(f"{zone}\n".encode(),))
        files.planner.setting(where, "/etc/timezone", text)
