"""Removing the image's SSH host keys after a failed first boot, where safe mode is off."""

from contextlib import suppress

from ebc_apply.files import phase
from ebc_apply.job import Action, Job
from ebc_apply.sections import host_keys
from ebc_apply.tree.view import Tree
from ebc_core import state
from ebc_core.runtime.errors import Failure
from ebc_core.schema.provision import Provision
from ebc_core.schema.settings import Settings
from ebc_core.sections.ssh import Ssh
from ebc_core.settings.merge import merge
from ebc_core.settings.tree import Table, lookup
from ebc_core.state import host_key_owner
from ebc_core.state.progress import Step
from ebc_core.userdata.image_drop_ins import readable_drop_ins
from ebc_orchestrator.discover import Choice, discover
from ebc_orchestrator.gather import run_all


def remove(gather: Step, choice: Choice) -> list[Action]:
    """Remove the keys if `delete-host-keys` is set. sshd starts after a failed boot too."""
    if host_key_owner.is_this_machine() or not host_keys.on_disk(Tree()):
        return []
    with suppress(Failure):  # Deleted keys cannot be brought back, so failed user data has a say.
        if (state.read_record(state.REPORTS["gather"]) or {}).get("keeps_host_keys"):
            return []
    settings = state.read_settings() if gather.outcome == "ok" else _of_the_image(choice)
    if lookup(settings, "provision", "ssh", "delete-host-keys") is not True:
        return []
    only_that = Settings(provision=Provision(ssh=Ssh(delete_host_keys=True)))
    actions = phase.apply(Job(only_that, state.ACCESS, dry_run=False))
    host_keys.claim_those_to_come()
    return actions


def _of_the_image(choice: Choice) -> Table:
    """Return the image's own settings. One broken drop-in does not cost the others."""
    runs = run_all([each for each in discover(choice) if each.role == "image"])
    return merge([*readable_drop_ins(), *(run.layer.settings for run in runs if run.layer)])
