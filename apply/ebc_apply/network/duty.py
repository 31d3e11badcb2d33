"""The network at a later boot, when the links are not those of the boot before."""

from ebc_apply.job import Action, Job
from ebc_apply.network import foreign_files, links, managers, ownership, phase
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure, describe_error
from ebc_core.schema.settings import Settings
from ebc_core.sections.network import parse
from ebc_core.settings import network_layers
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import in_force, instance
from ebc_core.state.phases import NETWORK


def is_stranded() -> bool:
    """Tell whether the machine has links, and no file configures any of them."""
    tree, present = Tree(), links.present() or []
    paths = (path for path in ownership.written(tree) if not path.endswith((".link", ".netdev")))
    found = [foreign_files.ours(path, tree) for path in paths]
    found += (file for file in foreign_files.found(tree) if managers.may_read(file, tree))
    return bool(present) and not any(file.links(present) for file in found)


def refit() -> list[Action]:
    """Apply the delivered network to the links that are there. A missing one is no error."""
    settings = state.read_settings() or {}
    if not NETWORK.has_work(settings):
        return []
    with state.recording(NETWORK.report):
        try:
            network = parse(lookup(settings, "provision", "network"))
            return phase.configure(network, (), Job(Settings(), state.SETTINGS, dry_run=False))
        except (Failure, OSError) as error:
            log.warn(f"the network is left as it was: {describe_error(error)}")
            return []


def wants_first_network(layers: list[Table]) -> bool:
    """Tell whether a boot puts the network of its local sources in force before the gather ends.

    A machine in service keeps its own, unless the platform describes it. If the gather then fails,
    the marker has the earlier network put back.
    """
    if state.exists(state.TAKE_OVER_DUE) or ((known := instance.known()) and known.by_cloud_init):
        return is_stranded()
    if not in_force.has_settings() or state.exists(state.NO_SOURCE):
        return True
    if is_wanted := any(map(network_layers.is_the_platforms, layers)) or is_stranded():
        state.mark(state.LINKS_DUE)
    return is_wanted
