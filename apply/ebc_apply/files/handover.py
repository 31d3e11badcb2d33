"""Having the fallback yield to network files among the settings' own, once they are written."""

from importlib import import_module

from ebc_apply.job import Action, Job
from ebc_core.runtime import planning
from ebc_core.schema.provision import Provision


def is_needed(provision: Provision) -> bool:
    """Tell whether a file or a link may be one that a network manager reads."""
    return any(map(_may_be_for_the_network, (*provision.files, *provision.links)))


def _may_be_for_the_network(path: str) -> bool:
    return "network" in path.lower() or "netplan" in path


def after_removals(job: Job, done: list[Action]) -> list[Action]:
    """Decide on the fallback again if a network file has been taken back."""
    removed = (action.what for action in done if action.action == "remove")
    return _reconsider(job, is_final=False) if any(map(_may_be_for_the_network, removed)) else []


def after_files(job: Job, has_packages: bool = False) -> list[Action]:
    """Decide on the fallback again. `has_packages` says that those have been installed."""
    given = job.settings.provision
    is_final = has_packages or not (given.has("packages") and given.packages.install)
    return _reconsider(job, is_final) if is_needed(given) else []


def _reconsider(job: Job, is_final: bool) -> list[Action]:
    if job.dry_run and not planning.is_on():
        return []
    network = import_module("ebc_apply.network.phase")  # It stands above this phase.
    actions: list[Action] = network.reconsider_fallback(job, is_final)
    return actions
