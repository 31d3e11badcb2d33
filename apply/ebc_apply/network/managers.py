"""Which network manager the node has, and enabling it."""

from ebc_apply.tree.journal import Journal
from ebc_apply.tree.view import Tree
from ebc_apply.units import unit_install
from ebc_apply.units.enabling import Enabler
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision
from ebc_core.sections.units import Unit

NETWORKD = "systemd-networkd.service"
NETWORK_MANAGER = "NetworkManager.service"
_BY_RENDERER = {"NetworkManager": NETWORK_MANAGER, "networkd": NETWORKD}
_TARGETS = ("multi-user.target", "network.target", "sysinit.target")
# netplan enables systemd-networkd from a generator.
_FOLDERS = (*unit_install.SEARCHED, "/run/systemd/generator", "/run/systemd/generator.late")


def _is_installed(unit: str, tree: Tree) -> bool:
    found = unit_install.find(unit, tree)
    return found is not None and not found.is_masked


def is_enabled(unit: str, tree: Tree) -> bool:
    """A link is enough, since an image under --root may be only its /etc."""
    found = unit_install.find(unit, tree)
    links = (f"{folder}/{target}.wants/{unit}" for folder in _FOLDERS for target in _TARGETS)
    return not (found and found.is_masked) and any(tree.get(tree.resolve(each)) for each in links)


def has_resolved(tree: Tree) -> bool:
    return is_enabled("systemd-resolved.service", tree)


def choose(renderer: str | None, tree: Tree) -> str:
    """The unit of the manager to render for. If none is enabled, `tree` gets the links for it."""
    asked = _BY_RENDERER.get(renderer or "")
    enabled = [unit for unit in _BY_RENDERER.values() if is_enabled(unit, tree)]
    usable = enabled or [unit for unit in _BY_RENDERER.values() if _is_installed(unit, tree)]
    if not usable:
        raise Failure(
            "settings.provision.network cannot be applied: neither systemd-networkd nor "
            "NetworkManager is installed and unmasked; add one of them to the image"
        )
    chosen = asked if asked and asked in usable else usable[0]
    if asked not in (None, chosen):
        log.warn(f"settings.provision.network.renderer is not followed: this node uses {chosen}")
    if not enabled:
        Enabler(Provision(units={chosen: Unit(enabled=True)}), Journal()).plan(tree)
    return chosen
