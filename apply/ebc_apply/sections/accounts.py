"""The files of each user: the sudo rules and the SSH keys."""

from ebc_apply.planning.host_files import HostFiles
from ebc_apply.sections import ssh_keys, sudoers
from ebc_core.schema.settings import Settings

AFTER = ("ssh", "units")


def plan(settings: Settings, files: HostFiles) -> None:
    sudoers.plan(settings.provision.users, files)
    ssh_keys.plan(settings.provision.users, files.planner, files.origin)
