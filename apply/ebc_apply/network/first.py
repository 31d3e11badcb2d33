"""The first network: what the offline pass has found, put in force before the gather.

Nothing here may keep the platform's network or the fallback from coming up. What is wrong in user
data is only passed over, since the gather and the network phase report it afterwards.
"""

from collections.abc import Iterator

from ebc_apply.job import Action, Job
from ebc_apply.network import phase
from ebc_core import state
from ebc_core.runtime import log
from ebc_core.runtime.errors import Failure
from ebc_core.schema.settings import Settings
from ebc_core.sections.network import parse as parse_network
from ebc_core.settings import by_name, network_layers
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table, lookup


def apply_what_works(layers: list[Table]) -> list[Action]:
    """Apply the network of these layers of settings, or else of as many as can be applied."""
    job = Job(Settings(), state.SETTINGS, dry_run=False)
    fallback = _merged(layers).get("fallback") is True
    problem = None
    for kept in _with_layers_left_out(layers):
        table = _merged(kept) | ({"fallback": fallback} if problem else {})
        strict = {key for layer in kept for key in network_layers.keys(layer)}
        strict -= network_layers.keys_of_the_platform(kept)
        try:
            return phase.configure(parse_network(table), strict, job)
        except Failure as failure:
            if problem != (problem := str(failure)):
                log.warn(f"a layer of the network is passed over for now: {problem}")
    return []


def _with_layers_left_out(layers: list[Table]) -> Iterator[list[Table]]:
    """Yield the layers again and again, each time with one more left out.

    User data goes first, then the image's settings, and the platform's last of all.
    """
    kept = list(layers)
    while kept:
        yield kept
        own = [n for n, layer in enumerate(kept) if not network_layers.is_the_platforms(layer)]
        kept.pop(own[-1] if own else -1)
    yield []


def _merged(layers: list[Table]) -> Table:
    network = lookup(by_name.without_withdrawn(merge(layers)), "provision", "network")
    return network if isinstance(network, dict) else {}
