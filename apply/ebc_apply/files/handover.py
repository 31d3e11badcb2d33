"""Having the fallback yield to network files among the settings' own, once they are written."""

from importlib import import_module

from ebc_apply.job import Action, Job
from ebc_core.runtime import planning
from ebc_core.schema.provision import Provision


def is_needed(provision: Provision) -> bool:
    """Tell whether a file or a link may be one that a network manager reads."""
    paths = (path.lower() for path in (*provision.files, *provision.links))
    return any("network" in path or "netplan" in path for path in paths)


def after_files(job: Job, has_packages: bool = False) -> list[Action]:
    """Decide on the fallback again. `has_packages` says that those have been installed."""
    given = job.settings.provision
    if not is_needed(given) or (job.dry_run and not planning.is_on()):
        return []
    is_final = has_packages or not (given.has("packages") and given.packages.install)
    network = import_module("ebc_apply.network.phase")  # It stands above this phase.
    actions: list[Action] = network.reconsider_fallback(job, is_final)
    return actions
