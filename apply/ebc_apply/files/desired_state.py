"""Everything that the settings ask of the file tree, except the links that enable units."""

import posixpath

from ebc_apply.files import host_files, ssh_keys, unit_files
from ebc_apply.files.planner import Planner
from ebc_core.settings.schema.provision import Provision
from ebc_core.settings.schema.settings import Settings


def plan(settings: Settings, planner: Planner, origin: str | None) -> None:
    provision = settings.provision
    _paths(provision, planner)
    host_files.plan(settings, planner, origin)
    unit_files.plan(provision.units, planner)
    ssh_keys.plan(provision.users, planner)


def _paths(provision: Provision, planner: Planner) -> None:
    for path in sorted(provision.directories, key=lambda each: posixpath.normpath(each).count("/")):
        planner.directory(path, provision.directories[path])
    for path, link in provision.links.items():
        planner.foresee(path, link)
    for path, file in provision.files.items():
        planner.file(path, file)
    for path, link in provision.links.items():
        if not link.hard:
            planner.link(path, link)
    planner.hard_links({path: link for path, link in provision.links.items() if link.hard})
