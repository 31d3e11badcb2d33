"""Everything that the settings ask of the file tree, except the links that enable units."""

import posixpath

from ebc_apply.files import mount_tables
from ebc_apply.planning import host_files
from ebc_apply.planning.planner import Planner
from ebc_apply.sections import (
    clock,
    host_names,
    locale,
    ssh_keys,
    ssh_server,
    sudoers,
    trust,
    unit_files,
)
from ebc_core.schema.provision import Provision
from ebc_core.schema.settings import Settings


def plan(settings: Settings, planner: Planner, origin: str | None) -> None:
    provision, tree = settings.provision, planner.tree
    plan_paths(provision, planner)
    mount_tables.keep_our_lines(provision, tree)
    files = host_files.HostFiles(planner, origin)
    host_files.plan(settings, files)
    tree.now_planning(("provision", "hosts"))
    host_names.plan_hosts(settings, planner)
    if provision.timezone:
        tree.now_planning(("provision", "timezone"))
        clock.plan_timezone(provision.timezone, files)
    tree.now_planning(("provision", "ntp"))
    clock.plan_ntp(provision.ntp, files)
    if provision.locale:
        tree.now_planning(("provision", "locale"))
        locale.plan(provision.locale, planner)
    tree.now_planning(("provision", "ca-certificates"))
    trust.plan(provision.ca_certificates, files)
    tree.now_planning(("provision", "ssh"))
    ssh_server.plan(provision.ssh, files)
    sudoers.plan(provision.users, files)
    unit_files.plan(provision.units, planner)
    ssh_keys.plan(provision.users, planner)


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
