"""Which of the suite's other commands the settings need, and whether the node has them."""

import os
from importlib.machinery import PathFinder

from ebc_core.runtime import node
from ebc_core.runtime.drop_ins import LAUNCHERS
from ebc_core.settings import network_layers
from ebc_core.settings.tree import Table
from ebc_core.state.delivered import read_delivery
from ebc_core.state.phases import NETWORK, PHASES, Phase


def needed_phases(settings: Table, sent_to_api: bool) -> list[Phase]:
    """Return the phases that the settings give work.

    Bottlerocket's API, if there is one, takes care of all but `provision`.
    """
    ours = {"provision": settings.get("provision")} if sent_to_api else settings
    needed = [phase for phase in PHASES if phase.has_work(ours)]
    if needed == [NETWORK] and not is_installed("apply"):
        # An image that only gathers has not asked for the platform's network.
        theirs = network_layers.keys_of_the_platform(read_delivery().tables())
        return [] if theirs and theirs >= network_layers.keys(settings) else needed
    return needed


def missing(settings: Table, sent_to_api: bool) -> list[str]:
    """Return a sentence for each command that the settings need and the node lacks."""
    needed = {"apply": needed_phases(settings, sent_to_api), "cluster": "cluster" in settings}
    return [
        f"nothing will apply {'settings.cluster' if part == 'cluster' else 'these settings'}: "
        f"ebc-{part} is not installed; add the package early-boot-config-{part} to the image"
        for part in needed
        if needed[part] and not is_installed(part)
    ]


def is_installed(part: str) -> bool:
    if os.path.isdir(node.path(LAUNCHERS)):
        return os.path.exists(node.path(f"/usr/bin/ebc-{part}"))
    # The node has no RPMs of ours, so it is served by the installation that is running now.
    return PathFinder.find_spec(f"ebc_{part}") is not None
