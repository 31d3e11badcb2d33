"""Which network manager the node has, and enabling it."""

import re
from collections.abc import Iterable

from ebc_apply.network import foreign_files
from ebc_apply.network.foreign_files import File
from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_apply.units import unit_install
from ebc_apply.units.enabling import Enabler
from ebc_core.runtime import log, planning, systemd, tools
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision
from ebc_core.sections.units import Unit

NETWORKD = "systemd-networkd.service"
NETWORK_MANAGER = "NetworkManager.service"
IFUPDOWN = "networking.service"
BY_RENDERER = {"NetworkManager": NETWORK_MANAGER, "networkd": NETWORKD}
_NETPLAN = ("/usr/sbin/netplan", "/usr/bin/netplan")
_TARGETS = ("multi-user.target", "network.target", "sysinit.target")
# netplan enables systemd-networkd from a generator.
_GENERATED = ("/run/systemd/generator", "/run/systemd/generator.late")
_FOLDERS = (*unit_install.SEARCHED, *_GENERATED)


def _is_installed(unit: str, tree: Tree) -> bool:
    found = unit_install.find(unit, tree)
    return found is not None and not found.is_masked


def is_enabled(unit: str, tree: Tree) -> bool:
    """Tell whether a link enables this unit. An image under --root may lack the unit's file."""
    found = unit_install.find(unit, tree)
    return not (found and found.is_masked) and _is_wanted(unit, _FOLDERS, tree)


def _is_wanted(unit: str, folders: Iterable[str], tree: Tree) -> bool:
    links = (f"{folder}/{target}.wants/{unit}" for folder in folders for target in _TARGETS)
    return any(tree.get(tree.resolve(each)) for each in links)


def _starts_at_later_boots(unit: str, tree: Tree) -> bool:
    """Tell whether the unit stays enabled. netplan enables it only while netplan has a file."""
    if _is_wanted(unit, (each for each in _FOLDERS if each not in _GENERATED), tree):
        return True
    return any(file.kind == "netplan" for file in foreign_files.found(tree))


def is_usable(unit: str, tree: Tree) -> bool:
    return is_enabled(unit, tree) or _is_installed(unit, tree)


def has_netplan(tree: Tree) -> bool:
    return any(tree.get(tree.resolve(path)) for path in _NETPLAN)


def has_resolved(tree: Tree) -> bool:
    return is_enabled("systemd-resolved.service", tree)


def may_read(file: File, tree: Tree) -> bool:
    """Tell whether a file of the image counts. Its builder is trusted to have added its manager."""
    unit = {"networkd": NETWORKD, "keyfile": NETWORK_MANAGER}.get(file.kind)
    return unit is None or is_enabled(unit, tree)


def reads(file: File, tree: Tree) -> bool:
    """Tell whether a manager of this machine will put the file in force."""
    if file.kind == "keyfile":  # NetworkManager ignores one that others can read.
        item = tree.get(tree.resolve(file.path, follow=True))
        return bool(item and not item.mode & 0o077) and is_enabled(NETWORK_MANAGER, tree)
    if file.kind == "ifcfg":
        return has_network_scripts(tree) or (
            is_enabled(NETWORK_MANAGER, tree) and _has_ifcfg_plugin(tree)
        )
    if file.kind == "ifupdown":
        main = tree.read("/etc/network/interfaces") or ""
        is_included = "interfaces.d" not in file.path or "interfaces.d" in main
        is_automatic = re.search(r"(?m)^\s*(auto|allow-\w+)\s+(?!lo\s*$)", f"{main}\n{file.text}")
        return is_included and bool(is_automatic) and is_enabled(IFUPDOWN, tree)
    if file.kind == "netplan":
        return has_netplan(tree) and _netplan_accepts()
    return is_enabled(NETWORKD, tree)


def has_network_scripts(tree: Tree) -> bool:
    return bool(tree.get(tree.resolve("/etc/rc.d/init.d/network")))


def _has_ifcfg_plugin(tree: Tree) -> bool:
    top = "/usr/lib64/NetworkManager"
    plugins = (f"{top}/{version}/libnm-settings-plugin-ifcfg-rh.so" for version in tree.names(top))
    return any(tree.get(tree.resolve(path)) for path in plugins)


def _netplan_accepts() -> bool:
    """Tell whether netplan accepts its files. One fault makes it ignore them all."""
    if systemd.is_running() and not planning.is_on():
        try:
            tools.run("netplan", "get")
        except Failure:
            return False
    return True


def choose(renderer: str | None, tree: Tree) -> str:
    """Return the unit of the manager to render for, and enable it in `tree` if need be."""
    asked = BY_RENDERER.get(renderer or "")
    enabled = [unit for unit in BY_RENDERER.values() if is_enabled(unit, tree)]
    usable = enabled or [unit for unit in BY_RENDERER.values() if _is_installed(unit, tree)]
    if not usable:
        raise Failure(
            "settings.provision.network cannot be applied: neither systemd-networkd nor "
            "NetworkManager is installed and unmasked; add one of them to the image"
        )
    chosen = asked if asked and asked in usable else usable[0]
    if asked not in (None, chosen):
        log.warn(f"settings.provision.network.renderer is not followed: this node uses {chosen}")
    if not (enabled and _starts_at_later_boots(chosen, tree)):
        Enabler(Provision(units={chosen: Unit(enabled=True)}), Journal()).plan(tree)
    return chosen
