"""The offline pass: the network that local sources describe, for use before anything is fetched."""

from ebc_core import state
from ebc_core.runtime import conditions, files, log, node
from ebc_core.runtime.errors import Failure
from ebc_core.settings import network_layers
from ebc_core.settings.settings_json import Layer
from ebc_core.settings.tree import Table, lookup
from ebc_orchestrator import gather
from ebc_orchestrator.discover import Provider, discover


def gather_network(variant: str | None, folder: str | None) -> None:
    """Leave the network for ebc-apply, and deliver nothing.

    A provider that fails costs only its own layer. The gather that follows reports it.
    """
    runs = gather.run_all(list(filter(_has_asked, discover(variant, folder))))
    for run in runs:
        if run.error:
            log.info(f"the first network goes without {run.provider.name}: {run.error}")
    layers = [layer for run in runs if run.layer and (layer := _only_network(run.layer))]
    if layers:
        state.write_record(state.FIRST_NETWORK, {"layers": [each._asdict() for each in layers]})
        log.info(f"the first network is from {', '.join(each.name for each in layers)}")
    else:
        files.remove(node.path(state.FIRST_NETWORK, follow=False))
        log.info("no local source describes a network")


def _has_asked(provider: Provider) -> bool:
    try:
        return conditions.runs_offline(provider.launcher or provider.target)
    except (Failure, OSError):
        return False


def _only_network(layer: Layer) -> Layer | None:
    if not (network := lookup(layer.settings, "provision", "network")):
        return None
    settings: Table = {"provision": {"network": network}}
    if network_layers.is_the_platforms(layer.settings):
        settings["platform"] = {}  # The sign of a platform's layer.
    return layer._replace(settings=settings)
