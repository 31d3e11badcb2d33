"""Everything that the settings ask of the file tree, except the links that enable units."""

import posixpath

from ebc_apply import sections
from ebc_apply.planning import host_files
from ebc_apply.planning.planner import Planner
from ebc_core.schema.provision import Provision
from ebc_core.schema.settings import Settings
from ebc_core.settings import index


def plan(settings: Settings, planner: Planner, origin: str | None) -> None:
    """Plan the paths, the settings outside `provision`, and then each section."""
    plan_paths(settings.provision, planner)
    files = host_files.HostFiles(planner, origin)
    host_files.plan(settings, files)
    given = settings.provision.sections()
    may_take_back = files.has_written() or planner.journal.has_any("line")
    for name in index.PLANNERS:
        if name in given or (may_take_back and name in index.TAKES_BACK):
            keys = (key for key, section in index.SECTION_OF.items() if section == name)
            planner.tree.now_planning(*(("provision", key) for key in keys))
            sections.load(name).plan(settings, files)


def plan_paths(provision: Provision, planner: Planner) -> None:
    for path in sorted(provision.directories, key=lambda each: posixpath.normpath(each).count("/")):
        planner.tree.now_planning(("provision", "directories", path))
        planner.directory(path, provision.directories[path])
    for path, link in provision.links.items():
        planner.foresee(path, link)
    for path, file in provision.files.items():
        if not file.defer:
            planner.file(path, file)
    for path, link in provision.links.items():
        if not link.hard:
            planner.link(path, link)
    planner.hard_links({path: link for path, link in provision.links.items() if link.hard})
