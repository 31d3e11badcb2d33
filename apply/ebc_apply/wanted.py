"""Everything that the settings ask of the file tree, except the links that enable units."""

import posixpath

from ebc_apply.plan import Planner
from ebc_apply.tree import Item
from ebc_core.runtime import log
from ebc_core.userdata.schema.provision import Directory, File, Provision, Unit, User, place
from ebc_core.userdata.schema.settings import Settings

UNITS = "/etc/systemd/system"
# Ignition's file. The links are made as well, since systemd reads presets before we run.
_PRESET = "/etc/systemd/system-preset/20-ignition.preset"


def plan(settings: Settings, planner: Planner) -> None:
    provision = settings.provision
    _paths(provision, planner)
    for name, path, text in _host_files(settings):
        if text is not None:
            planner.setting(f"settings.{name}", path, _text(text))
    for name, unit in provision.units.items():
        _unit(name, unit, planner)
    presets = _presets(provision.units)
    if presets or planner.has_lines(_PRESET):
        planner.lines(_PRESET, presets, File())
    for name, user in provision.users.items():
        if user.should_exist:
            _keys(name, user, planner)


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
    motd, hostname, modules = settings.motd, settings.network.hostname, settings.kernel.modules
    sysctls = "".join(f"{name} = {value}\n" for name, value in settings.kernel.sysctls().items())
    loaded = "".join(f"{name}\n" for name, module in modules.items() if module.autoload)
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


def _unit(name: str, unit: Unit, planner: Planner) -> None:
    path, where = f"{UNITS}/{name}", place("units", name)
    for dropin, text in unit.dropins.items():
        planner.setting(where, f"{path}.d/{dropin}", _text(text))
    if unit.mask:
        if unit.contents is not None:
            log.warn(f"{where} is masked, so its contents are not written")
        planner.setting(where, path, Item("link", target="/dev/null"))
    elif unit.contents is not None:
        planner.setting(where, path, _text(unit.contents))
    elif unit.mask is False:
        found = planner.tree.get(path := planner.tree.resolve(path))
        if found and found.target == "/dev/null":
            planner.tree.put(path, None)


def _presets(units: dict[str, Unit]) -> list[str]:
    """A line for each unit, and one for all the instances of a template."""
    instances: dict[str, list[str]] = {}
    for name, unit in sorted(units.items()):
        if unit.enabled is not None:
            stem, _, kind = name.rpartition(".")
            prefix, at, instance = stem.partition("@")
            line = f"{'enable' if unit.enabled else 'disable'} {prefix}{at}.{kind}"
            instances.setdefault(line, []).append(instance)
    return [" ".join(filter(None, [line, *names])) for line, names in instances.items()]


def _keys(name: str, user: User, planner: Planner) -> None:
    keys = [key.strip() for key in user.ssh_authorized_keys if key.strip()]
    home, gid = planner.accounts.home_and_gid(name)
    home = planner.tree.resolve(home, follow=True).rstrip("/")
    path = f"{home}/.ssh/authorized_keys"
    for folder in (home or "/", f"{home}/.ssh") if keys else ():
        found = planner.tree.get(folder)
        if found is None or found.kind != "directory" or folder in planner.tree.implied:
            planner.directory(folder, Directory(user=name, group=gid, mode=0o700))
    folder_item = planner.tree.get(f"{home}/.ssh")
    if keys or (folder_item and folder_item.kind == "directory" and planner.has_lines(path)):
        planner.lines(path, keys, File(user=name, group=gid, mode=0o600))
