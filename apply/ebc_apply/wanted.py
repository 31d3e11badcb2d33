"""Everything that the settings ask of the file tree, except the links that enable units."""

import posixpath

from ebc_apply import ssh_keys, unit_files
from ebc_apply.plan import Planner
from ebc_apply.tree import Item
from ebc_core.settings.schema.provision import Provision
from ebc_core.settings.schema.settings import Settings


def plan(settings: Settings, planner: Planner) -> None:
    provision = settings.provision
    _paths(provision, planner)
    for name, path, text in _host_files(settings):
        if text is not None:
            planner.setting(f"settings.{name}", path, _text(text))
    unit_files.plan(provision.units, planner)
    ssh_keys.plan(provision.users, planner)


def _text(text: str) -> Item:
    return Item("file", 0o644, content=(text.encode(),))


def _paths(provision: Provision, planner: Planner) -> None:
    for path in sorted(provision.directories, key=lambda each: posixpath.normpath(each).count("/")):
        planner.directory(path, provision.directories[path])
    for path, link in provision.links.items():
        planner.foresee(path, link)
    for path, file in provision.files.items():
        planner.file(path, file)
    for path, link in sorted(provision.links.items(), key=lambda each: each[1].hard):
        planner.link(path, link)


def _host_files(settings: Settings) -> list[tuple[str, str, str | None]]:
    motd, modules = settings.motd, settings.kernel.modules
    hostname = settings.network.kernel_hostname()
    sysctls = "".join(f"{name} = {value}\n" for name, value in settings.kernel.sysctls().items())
    loaded = "".join(f"{name}\n" for name, module in modules.items() if module.is_loaded())
    barred = "".join(
        f"blacklist {name}\ninstall {name} /bin/false\n"
        for name, module in modules.items()
        if not module.allowed
    )
    return [
        ("motd", "/etc/motd", motd and motd.removesuffix("\n") + "\n"),
        ("network.hostname", "/etc/hostname", hostname and f"{hostname}\n"),
        # After 99-sysctl.conf, which is how most images read their own /etc/sysctl.conf.
        ("kernel.sysctl", "/etc/sysctl.d/99-zz-early-boot-config.conf", sysctls or None),
        ("kernel.modules", "/etc/modules-load.d/early-boot-config.conf", loaded or None),
        ("kernel.modules", "/etc/modprobe.d/early-boot-config.conf", barred or None),
    ]
