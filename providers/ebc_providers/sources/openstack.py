"""OpenStack and its relatives: the config drive if there is one, and otherwise the service."""

from ebc_core.net.metadata import LINK_LOCAL, LINK_LOCAL_IPV6, Service
from ebc_core.runtime import log
from ebc_providers.framework import cloud, config_drive, further_links, siblings
from ebc_providers.framework.config_drive import Tree
from ebc_providers.framework.results import Found

_SERVICE = Service("OpenStack's metadata service", [LINK_LOCAL, LINK_LOCAL_IPV6])
_FOLDER = "/openstack/latest/"
# These clouds write a config drive too, and their own providers read it.
_OTHER_CLOUDS = ("cloudstack", "digitalocean")


def user_data() -> Found | None:
    """Read user data and vendor data from OpenStack's config drive, or else its service."""
    tree = _tree("user-data")
    return config_drive.user_data(tree, "openstack") if tree else None


def facts() -> Found | None:
    """Set settings.platform from OpenStack's config drive, or else its service."""
    if not (tree := _tree("facts")):
        return None
    found = config_drive.platform(tree, "openstack")
    if tree.prefix.startswith(config_drive.DRIVE):  # As in cloud-init, the flag is the service's.
        return found
    return further_links.unless_turned_off(found, "OpenStack", "apply_network_config")


def _tree(kind: str) -> Tree | None:
    if drive := config_drive.mounted():
        if other := next((name for name in _OTHER_CLOUDS if siblings.reads(name, kind)), None):
            log.info(f"no data: the config drive is left to the {other} provider")
            return None
        return drive
    if not (session := _SERVICE.session()):
        return None
    # Neutron answers 404 at an address where it cannot tell who asks. So this picks the address.
    meta_data = session.wait_for(f"{_FOLDER}meta_data.json")
    return Tree(
        "OpenStack ",
        lambda name: meta_data if name == "meta_data.json" else session.get(_FOLDER + name),
        lambda path: session.get(f"/openstack{path}"),
        lambda name: session.get(f"/latest/meta-data/{name}"),
        "OpenStack user data",
        lambda: cloud.whole_tree(session, "/latest/meta-data"),
    )
